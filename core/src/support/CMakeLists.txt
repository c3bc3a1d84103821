spotter_module(support INTERNALS runtime)
target_sources(spotter_support_objects PRIVATE files.cpp fork.cpp hdf5.cpp hdf5_data.cpp hdf5_deflate.cpp hdf5_lzf.cpp hdf5_scales.cpp output_files.cpp)
target_link_libraries(spotter_support_objects PRIVATE hdf5::hdf5_hl ZLIB::ZLIB ${LZF_LIBRARY})
target_include_directories(spotter_support_objects SYSTEM PRIVATE ${LZF_INCLUDE_DIR})
