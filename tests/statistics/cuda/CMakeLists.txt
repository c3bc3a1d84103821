spotter_tests(statistics_cuda test_reference)
target_link_libraries(test_statistics_cuda PRIVATE CUDA::cudart)
# The tests aim data at the sample's positions.
target_include_directories(test_statistics_cuda PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
