spotter_module(extensions USES runtime statistics training)
target_link_libraries(spotter PRIVATE spotter_extensions_objects)
target_include_directories(spotter INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(spotter_extensions_objects PRIVATE src)
target_sources(spotter_extensions_objects PRIVATE
  src/activation_statistics.cpp
  src/channel_columns.cpp
  src/custom_statistic.cpp
  src/dump_graph.cpp
  src/evaluator.cpp
  src/fail_on_non_number.cpp
  src/health/diagnosis.cpp
  src/health/gradient_rules.cpp
  src/health/health_check.cpp
  src/health/loss_rules.cpp
  src/health/non_finite.cpp
  src/health/precision_rules.cpp
  src/health/rules.cpp
  src/health/sample.cpp
  src/health/tensor_rules.cpp
  src/health/uncleared_gradients.cpp
  src/micro_average.cpp
  src/observe_value.cpp
  src/parameter_group.cpp
  src/parameter_statistics.cpp
  src/replica_check.cpp
  src/schedule.cpp
  src/skip_non_finite.cpp
  src/skip_spikes.cpp
  src/snapshot.cpp
  src/statistics_table.cpp
  src/stop_on_signal.cpp
  src/tap_totals.cpp
)
