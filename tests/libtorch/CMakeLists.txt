if(SPOTTER_HAS_LIBTORCH)
  spotter_tests(libtorch spotter::libtorch)
endif()
