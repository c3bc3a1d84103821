spotter_module(interop USES statistics INTERNALS runtime support training)
target_sources(spotter_interop_objects PRIVATE
  buffers.cpp tensor_file.cpp tensor_files/formats.cpp tensor_files/npy.cpp tensor_files/safetensors.cpp)
target_link_libraries(spotter_interop_objects PRIVATE nlohmann_json::nlohmann_json)
add_subdirectory(distributed)
