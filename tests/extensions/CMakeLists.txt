spotter_tests(extensions)
