target_sources(spotter PRIVATE files.cpp hdf5.cpp hdf5_data.cpp)
target_link_libraries(spotter PRIVATE hdf5::hdf5 hdf5::hdf5_hl)
