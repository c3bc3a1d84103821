target_sources(spotter PRIVATE
  collectives.cpp cuda_module.cpp device.cpp dtype.cpp shape.cpp stopwatch.cpp tensor.cpp text.cpp value.cpp version.cpp
  cpu/convert.cpp cpu/memory.cpp cpu/threads.cpp)
target_link_libraries(spotter PRIVATE ${CMAKE_DL_LIBS})
set_property(SOURCE version.cpp TARGET_DIRECTORY spotter PROPERTY COMPILE_DEFINITIONS SPOTTER_VERSION="${PROJECT_VERSION}")

if(SPOTTER_HAS_CUDA)
  target_sources(spotter_cuda PRIVATE cuda/backend.cpp cuda/calls.cpp cuda/elementwise.cu cuda/pools.cpp)
endif()
