# The page is one string in the program.
set(page_parts page/page.html page/page.css page/charts.js page/sections.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_parts})
file(READ page/page.html page)
file(READ page/page.css style)
file(READ page/charts.js charts)
file(READ page/sections.js sections)
string(CONFIGURE "${page}" page @ONLY)
configure_file(page/page_text.hpp.in page_text.hpp @ONLY)

add_executable(spotter_cli
  check.cpp export.cpp html.cpp main.cpp show.cpp stats.cpp page/run_data.cpp
  tensors/npy.cpp tensors/safetensors.cpp tensors/tensor_file.cpp)
set_target_properties(spotter_cli PROPERTIES OUTPUT_NAME spotter)
target_include_directories(spotter_cli PRIVATE . ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/core/src)
target_link_libraries(spotter_cli PRIVATE spotter Boost::headers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# The flag parser takes long to optimise and runs once.
set_property(SOURCE main.cpp PROPERTY COMPILE_OPTIONS -O0)
if(SPOTTER_HAS_CUDA)
  add_dependencies(spotter_cli spotter_cuda)
endif()
