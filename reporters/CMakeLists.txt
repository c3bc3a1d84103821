target_include_directories(spotter PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

add_subdirectory(src/hdf5)
add_subdirectory(src/text)
add_subdirectory(src/reader)
add_subdirectory(src/visual)
