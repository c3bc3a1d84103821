spotter_tests(training)
