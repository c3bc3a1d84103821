spotter_tests(statistics_cuda)
target_link_libraries(test_statistics_cuda PRIVATE CUDA::cudart)
