target_sources(spotter PRIVATE buffers.cpp)
add_subdirectory(distributed)
