spotter_tests(interop_cuda)
target_link_libraries(test_interop_cuda PRIVATE CUDA::cudart)
