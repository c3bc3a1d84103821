if(SPOTTER_EXAMPLES)
  spotter_tests(examples example_qp)
endif()
