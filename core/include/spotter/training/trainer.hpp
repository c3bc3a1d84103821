#pragma once

#include <spotter/training/manager.hpp>

namespace spotter {

/// Runs an Updater's steps, with extensions and reporters, until a length is reached or a trigger fires.
class SPOTTER_API Trainer : private ExtensionManager {
 public:
  /// Trains for `length`, such as `epochs(10)`. Steps from before a resume count towards it.
  Trainer(std::shared_ptr<Updater> updater, Interval length);

  /// `stop` is asked after each step.
  Trainer(std::shared_ptr<Updater> updater, Trigger stop);

  using ExtensionManager::distribute;
  using ExtensionManager::extend;
  using ExtensionManager::progress;
  using ExtensionManager::start;
  using ExtensionManager::stop_requested;

  /// Trains to the end. Blocks, and may be called once.
  void run();

 private:
  std::shared_ptr<Updater> updater_;
};

}  // namespace spotter
