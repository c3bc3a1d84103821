spotter_tests(reporters)
