target_sources(spotter PRIVATE buffers.cpp)
