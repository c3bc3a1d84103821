# scripts/fuzz links these with libFuzzer. Here they are only compiled, so that they stay in step with the parsers.
add_library(fuzz_targets OBJECT idx.cpp npy.cpp safetensors.cpp)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
target_link_libraries(fuzz_targets PRIVATE spotter)
