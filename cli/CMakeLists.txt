add_executable(spotter_cli
  main.cpp
)
set_target_properties(spotter_cli PROPERTIES OUTPUT_NAME spotter)
target_include_directories(spotter_cli PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
target_link_libraries(spotter_cli PRIVATE spotter CLI11::CLI11 fmt::fmt)
# The flag parser takes long to optimise and runs once.
set_property(SOURCE main.cpp PROPERTY COMPILE_OPTIONS -O0)
