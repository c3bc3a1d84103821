target_include_directories(spotter PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_sources(spotter PRIVATE
  src/custom_statistic.cpp
  src/dump_graph.cpp
  src/evaluator.cpp
  src/fail_on_non_number.cpp
  src/micro_average.cpp
  src/observe_value.cpp
  src/parameter_statistics.cpp
  src/schedule.cpp
  src/snapshot.cpp
  src/snapshot_file.cpp
  src/stop_on_signal.cpp
)
