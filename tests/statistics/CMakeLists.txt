add_library(test_reference STATIC reference/reference.cpp)
target_link_libraries(test_reference PUBLIC test_support PRIVATE hwy::hwy)
set_property(SOURCE reference/reference.cpp PROPERTY COMPILE_OPTIONS -O2)

spotter_tests(statistics test_reference)

if(SPOTTER_HAS_CUDA)
  add_subdirectory(cuda)
endif()
