spotter_module(training USES statistics INTERNALS runtime support)
target_sources(spotter_training_objects PRIVATE
  column.cpp
  checkpoints.cpp
  context.cpp
  finding.cpp
  keys.cpp
  loop.cpp
  manager.cpp
  metric_triggers.cpp
  model.cpp
  observation.cpp
  progress.cpp
  ranks.cpp
  replicas.cpp
  reporter_thread.cpp
  serializer.cpp
  snapshot_file.cpp
  summary.cpp
  triggers.cpp)
