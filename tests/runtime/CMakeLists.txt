spotter_tests(runtime)
# The library does not export its thread pool.
target_sources(test_runtime PRIVATE $<FILTER:$<TARGET_OBJECTS:spotter_runtime_objects>,INCLUDE,cpu/threads>)
add_dependencies(test_runtime spotter_runtime_objects)
