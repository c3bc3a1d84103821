spotter_tests(interop)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
target_include_directories(test_interop SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})

if(SPOTTER_HAS_CUDA)
  add_subdirectory(cuda)
endif()
