spotter_module(interop USES statistics training INTERNALS runtime support)
target_sources(spotter_interop_objects PRIVATE buffers.cpp)
add_subdirectory(distributed)
