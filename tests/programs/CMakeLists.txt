# What the Python tests and ThreadSanitizer run.
foreach(name engine_threads every_reporter forking_run short_run)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE spotter)
endforeach()

foreach(name file_faults gpu_faults)
  add_library(${name} MODULE ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET default)
endforeach()
target_compile_definitions(gpu_faults PRIVATE CUDA_RUNTIME="libcudart.so.${CUDAToolkit_VERSION_MAJOR}")
