spotter_tests(statistics)
# The tests aim data at the sample's positions, and run on each instruction set.
target_include_directories(test_statistics PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
target_link_libraries(test_statistics PRIVATE hwy::hwy)
set_property(SOURCE reference.cpp PROPERTY COMPILE_OPTIONS -O2)

if(SPOTTER_HAS_CUDA)
  add_subdirectory(cuda)
endif()
