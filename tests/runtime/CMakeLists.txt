spotter_tests(runtime)
