# The page is one string in the program.
file(GLOB page_parts CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
add_custom_command(OUTPUT page_text.cpp DEPENDS page/embed.cmake ${page_parts} COMMAND
  ${CMAKE_COMMAND} -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/page_text.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/page/embed.cmake)

spotter_module(cli USES statistics training interop extensions reporters INTERNALS runtime support)
target_sources(spotter_cli_objects PRIVATE
  check.cpp export.cpp html.cpp main.cpp show.cpp stats.cpp page/run_data.cpp)
target_sources(spotter_cli_objects PRIVATE
  inputs.cpp diff/checkpoints.cpp diff/diff.cpp diff/distance.cpp diff/names.cpp diff/paired_reports.cpp diff/reports.cpp)
target_sources(spotter_cli_objects PRIVATE
  quantities.cpp show_tensors.cpp standouts.cpp tensor_names.cpp page/thinning.cpp page_text.cpp)
target_sources(spotter_cli_objects PRIVATE
  selftest/checks.cpp selftest/results.cpp selftest/samples.cpp selftest/selftest.cpp)
target_include_directories(spotter_cli_objects PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(spotter_cli_objects PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# The flag parser takes long to optimise and runs once.
set_property(SOURCE main.cpp PROPERTY COMPILE_OPTIONS -O0)
set_property(SOURCE main.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)

add_executable(spotter_cli)
set_target_properties(spotter_cli PROPERTIES OUTPUT_NAME spotter)
target_link_libraries(spotter_cli PRIVATE spotter_cli_objects spotter)
if(SPOTTER_HAS_CUDA)
  add_dependencies(spotter_cli spotter_cuda)
endif()
