spotter_module(runtime)
target_sources(spotter_runtime_objects PRIVATE
  communicator.cpp
  device.cpp dtype.cpp notice.cpp plugin.cpp shape.cpp stopwatch.cpp tensor.cpp text.cpp value.cpp version.cpp
  cpu/convert.cpp cpu/memory.cpp cpu/threads.cpp)
target_link_libraries(spotter_runtime_objects PRIVATE ${CMAKE_DL_LIBS})
set_property(SOURCE version.cpp PROPERTY COMPILE_DEFINITIONS SPOTTER_VERSION="${PROJECT_VERSION}")

if(SPOTTER_HAS_CUDA)
  # Every plug-in that calls CUDA has a copy.
  spotter_objects(spotter_cuda_calls cuda/calls.cpp)
  target_link_libraries(spotter_cuda_calls PUBLIC CUDA::cudart)

  spotter_objects(spotter_runtime_cuda
    cuda/backend.cpp cuda/device_memory.cpp cuda/elementwise.cu cuda/probe.cu cuda/staging.cpp)
  target_link_libraries(spotter_runtime_cuda PRIVATE CUDA::cudart)
  target_link_libraries(spotter_cuda PRIVATE spotter_cuda_calls spotter_runtime_cuda)
endif()
