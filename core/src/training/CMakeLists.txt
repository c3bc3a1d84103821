spotter_module(training USES statistics INTERNALS runtime support)
target_sources(spotter_training_objects PRIVATE
  column.cpp
  context.cpp
  finding.cpp
  gradients.cpp
  keys.cpp
  manager.cpp
  metric_triggers.cpp
  model.cpp
  observation.cpp
  progress.cpp
  reporter_thread.cpp
  run.cpp
  run_state.cpp
  run_ranks.cpp
  serializer.cpp
  snapshot_file.cpp
  summary.cpp
  triggers.cpp)
