target_sources(spotter PRIVATE
  context.cpp
  keys.cpp
  manager.cpp
  metric_triggers.cpp
  model.cpp
  observation.cpp
  progress.cpp
  reporter_thread.cpp
  run.cpp
  run_state.cpp
  serializer.cpp
  summary.cpp
  triggers.cpp)
