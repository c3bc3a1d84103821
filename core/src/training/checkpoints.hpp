#pragma once

#include "support/run_id.hpp"
#include "training/extension_list.hpp"
#include "training/reporter_thread.hpp"
#include "training/step.hpp"
#include "training/stop_condition.hpp"

namespace spotter::detail::training {

/// Saves the run's state for those who have asked for it, and restores it. docs/snapshots.md lists the keys, which are
/// part of the file format.
class Checkpoints {
 public:
  struct Request {
    std::function<void(SavedState)> receive;
    /// Empty for the whole run.
    std::function<void(const Serializer&)> object;
  };

  Checkpoints(Model& model, Step& step, StopCondition& stop, ExtensionList& extensions, ReporterThread& reporters)
      : model_{model}, step_{step}, stop_{stop}, extensions_{extensions}, reporters_{reporters} {}

  void request(Request request) { requests_.push_back(std::move(request)); }
  [[nodiscard]] bool requested() const { return !requests_.empty(); }
  void cancel_requests() { requests_.clear(); }

  /// Serves the requests. A whole run is saved only once the reporters have committed every row.
  void save(bool after_error);

  /// The whole run's state, as at `progress`.
  [[nodiscard]] SavedState committed_state(Progress progress, bool after_error);

  /// An empty state restarts a run that saved none. Throws ArgumentError, with nothing changed, if it does not fit.
  void resume(SavedState& state, bool first_rank);
  [[nodiscard]] bool resuming() const { return resuming_; }
  [[nodiscard]] bool restored() const { return restored_; }

  [[nodiscard]] const std::string& run_id() const { return run_id_; }
  /// Gives every rank the id of rank 0. Throws ArgumentError if they have resumed from different runs.
  void share_run_id(Communicator& ranks);

 private:
  void restore(SavedState& state, bool first_rank);
  void serialize_attachments(const Serializer& root);

  Model& model_;
  Step& step_;
  StopCondition& stop_;
  ExtensionList& extensions_;
  ReporterThread& reporters_;
  std::vector<Request> requests_;
  std::string run_id_ = support::new_run_id();
  bool resuming_ = false;
  bool restored_ = false;
};

}  // namespace spotter::detail::training
