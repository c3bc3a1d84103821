spotter_module(reporters USES runtime statistics training INTERNALS support)
target_link_libraries(spotter PRIVATE spotter_reporters_objects)
target_include_directories(spotter INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(spotter_reporters_objects PRIVATE src)
target_link_libraries(spotter_reporters_objects PRIVATE nlohmann_json::nlohmann_json PNG::PNG)
target_sources(spotter_reporters_objects PRIVATE
  src/flight_recorder.cpp
  src/output.cpp
  src/window.cpp
  src/hdf5/change.cpp
  src/hdf5/findings.cpp
  src/hdf5/hdf5_reporter.cpp
  src/hdf5/tables.cpp
  src/hdf5/two_copies.cpp
  src/reader/catalogue.cpp
  src/reader/published.cpp
  src/reader/report_reader.cpp
  src/tensorboard/events.cpp
  src/tensorboard/tensorboard_reporter.cpp
  src/text/log_report.cpp
  src/text/print_report.cpp
  src/text/progress_bar.cpp
  src/visual/chart.cpp
  src/visual/images.cpp
  src/visual/plot.cpp
  src/visual/plot_report.cpp
  src/visual/statistics_plot.cpp
)
