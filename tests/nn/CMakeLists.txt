spotter_tests(nn)
target_link_libraries(test_nn PRIVATE ZLIB::ZLIB hdf5::hdf5 hdf5::hdf5_hl)
