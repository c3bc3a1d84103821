spotter_tests(runtime)
# The library does not export its thread pool.
target_sources(test_runtime PRIVATE $<FILTER:$<TARGET_OBJECTS:spotter_runtime_objects>,INCLUDE,cpu/threads>)
target_include_directories(test_runtime PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
add_dependencies(test_runtime spotter_runtime_objects)
