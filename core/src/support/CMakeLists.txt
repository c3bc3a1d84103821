target_sources(spotter PRIVATE files.cpp hdf5.cpp hdf5_data.cpp hdf5_lzf.cpp)
target_link_libraries(spotter PRIVATE hdf5::hdf5 hdf5::hdf5_hl ${LZF_LIBRARY})
target_include_directories(spotter SYSTEM PRIVATE ${LZF_INCLUDE_DIR})
