#pragma once

#include <spotter/training/manager.hpp>

#include "training/checkpoints.hpp"

namespace spotter::detail::training {

/// The communicator of a job of one.
Communicator& one_rank();

/// Makes the ranks of a job agree, at the points of a run where they must. This base class is for one rank, and does
/// nothing. For several, join(), any(), the share_ functions and average_gradients() are collective calls.
class Ranks {
 public:
  virtual ~Ranks() = default;

  [[nodiscard]] virtual Communicator& communicator() const { return one_rank(); }

  // What this rank has done, to be shared later.
  virtual void note_resume(SavedState&& /*state*/) {}
  virtual void note_number(std::string_view /*key*/, bool /*weighted*/) {}
  virtual void request_stop(StopCondition& stop) { stop.set({.requested = true, .fired = stop.reasons().fired}); }

  /// The most examples that the step can turn out to have on all ranks together.
  [[nodiscard]] virtual std::int64_t most_examples(const Step& step) const { return step.examples(); }

  /// Checks that the ranks have the same model, and starts them from the same weights or the same saved state.
  virtual void join(const Model& /*model*/, const Step& /*step*/, Checkpoints& /*checkpoints*/) {}
  virtual bool any(bool own) { return own; }
  /// Gives the step the examples of all ranks, and the time of rank 0. Throws if only some call before_update().
  virtual void share_progress(Step& /*step*/, bool /*in_before_update*/) {}
  virtual void average_gradients(const Model& /*model*/, const Step& /*step*/) {}
  /// Replaces each number that the step itself reported with the mean or the sum of all ranks.
  virtual void share_numbers(Step& /*step*/) {}
  virtual void share_stop(StopCondition& /*stop*/) {}

  /// After an error, moves the numbers that are still only this rank's to keys that say so.
  virtual void set_aside_unshared(Step& /*step*/) {}
};

std::unique_ptr<Ranks> make_ranks(std::shared_ptr<Communicator> communicator, const DistributeOptions& options);

}  // namespace spotter::detail::training
