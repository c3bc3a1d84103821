#pragma once

#include <optional>
#include <spotter/runtime/device.hpp>
#include <spotter/training/finding.hpp>
#include <spotter/training/model.hpp>
#include <spotter/training/observation.hpp>
#include <spotter/training/progress.hpp>
#include <spotter/training/serializer.hpp>
#include <string>

namespace spotter {

/// The run as it is about to start or continue.
struct RunDescription {
  /// That of the model's stream.
  Device device{};
  /// Where training starts; the iteration is 0 unless it was resumed.
  Progress start{};
  /// The planned length, where it is known.
  std::optional<Interval> length{};
  /// The model's, at the start.
  Hyperparameters hyperparameters{};
  /// The run continues an earlier one (or restarts it, if that left no snapshot). Output of the earlier run past
  /// `start` is to be cut; without this flag, existing output belongs to another run.
  bool resuming = false;
  /// See Context::run_id(). Output with another id is not this run's, even if it is resuming.
  std::string id{};
};

/// One step's observation, as reporters get it.
struct Row {
  /// With this step counted.
  Progress progress{};
  /// Before the step, for Interval::crossed.
  Progress previous{};
  /// What the step and the extensions reported, without what ExtensionOptions::record held back.
  Observation observation{};
};

/// A destination for every row. A reporter has no trigger and no priority: it gets each step once every extension
/// has run, or as far as the step came before an error. Rows arrive in order on a worker thread, where waiting for
/// a Value does not hold up training. No two calls overlap. An exception ends the run from the training thread.
/// In a job of several ranks, only those of rank 0 are called.
class SPOTTER_API Reporter {
 public:
  virtual ~Reporter() = default;

  /// Names the reporter's saved state.
  [[nodiscard]] virtual std::string name() const;

  /// Called on the training thread before any extension's initialize(). It throws if its output belongs to another
  /// run, so that a refused run has changed no file.
  virtual void check(const RunDescription& /*run*/) const {}

  /// Called on the training thread before the first step.
  virtual void open(const RunDescription& /*run*/) {}

  /// Called with each row in turn, on the worker thread. The row is valid only during the call.
  virtual void write(const Row& row) = 0;

  /// Called for each finding, in its turn among the rows.
  virtual void on_finding(const Finding& /*finding*/) {}

  /// Called several times a second, with or without new rows, for work that is due by the clock.
  virtual void poll() {}

  /// Makes everything written so far durable. Called before the run's state is saved.
  virtual void commit() {}

  /// Called once after the last row, also after an error, if open() succeeded.
  virtual void close() {}

  /// Called only while no row is queued; on a resume, before open().
  virtual void serialize(const Serializer& /*fields*/) {}
};

}  // namespace spotter
