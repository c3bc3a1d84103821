# What the Python tests and ThreadSanitizer run.
foreach(name engine_threads every_reporter forking_run short_run)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE spotter)
endforeach()

add_library(file_faults MODULE file_faults.cpp)
target_link_libraries(file_faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(file_faults PROPERTIES CXX_VISIBILITY_PRESET default)
