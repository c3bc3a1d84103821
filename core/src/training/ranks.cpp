#include "training/ranks.hpp"

#include <cmath>
#include <spotter/runtime/notice.hpp>
#include <spotter/training/column.hpp>

#include "support/text.hpp"
#include "training/rank_totals.hpp"
#include "training/replicas.hpp"

namespace spotter::detail::training {
namespace {

class SeveralRanks final : public Ranks {
 public:
  SeveralRanks(std::shared_ptr<Communicator> ranks, const DistributeOptions& options)
      : ranks_{std::move(ranks)}, options_{options} {}

  [[nodiscard]] Communicator& communicator() const override { return *ranks_; }

  void note_resume(SavedState&& state) override {
    if (!state.empty()) resumed_state_ = std::move(state);
  }
  void note_number(std::string_view key, bool weighted) override { unshared_numbers_[full_key(key)] |= weighted; }
  void request_stop(StopCondition& /*stop*/) override { stop_requested_ = true; }

  [[nodiscard]] std::int64_t most_examples(const Step& step) const override {
    // The ranks' parts of a batch differ by at most one example.
    return step.examples() + (step.shared() ? 0 : (step.examples() + 1) * (ranks_->size() - 1));
  }

  void join(const Model& model, const Step& step, Checkpoints& checkpoints) override {
    const std::vector<Parameter> parameters = model.parameters();
    std::string outline = fmt::format("{} {} ", options_.observe_only, step.progress().epoch_size);
    for (const Parameter& parameter : parameters) {
      outline += parameter.name + (parameter.sharded ? "" : to_string(parameter.data.shape()));
      outline.append(name_of(parameter.data.dtype())) += parameter.data.device().is_cpu() ? '\0' : '\1';
    }
    if (!ranks_->all_equal(outline)) {
      throw ArgumentError{
          "distribute: the ranks differ in their options or epoch size, or in the names, shapes or dtypes of their "
          "parameters, or only some have a GPU. Give each the same model and kind of device, and the size of the whole "
          "data set."};
    }
    if (SavedState none; any(checkpoints.resuming())) checkpoints.resume(none, false);
    if (any(checkpoints.restored())) return share_resume(parameters, step, checkpoints);
    if (!options_.observe_only) broadcast_weights(*ranks_, parameters);
  }

  bool any(bool own) override { return ranks_->reduce(own, Reduction::max); }

  void share_progress(Step& step, bool in_before_update) override {
    struct Own {
      std::int64_t examples;
      double time;
      std::int64_t in_before_update;
    };
    if (step.shared()) return;
    own_examples_ = step.examples();
    if (own_examples_ == 0) unweight_empty_means(step);
    const std::vector<Own> all = ranks_->gather(Own{own_examples_, step.progress().elapsed_time, in_before_update});
    step.set_time(all[0].time);
    step.set_examples(0);
    for (const Own& rank : all) step.set_examples(step.examples() + rank.examples);
    step.mark_shared();

    const auto called = std::ranges::find(all, 1, &Own::in_before_update);
    const auto skipped = std::ranges::find(all, 0, &Own::in_before_update);
    if (called == all.end() || skipped == all.end()) return;
    throw ArgumentError{
        fmt::format("At iteration {}, rank {} called context.before_update() and rank {} did not. Call it on every "
                    "rank or on none. "
                    "To leave an update out, call skip_update() in an extension, which holds for all ranks.",
                    step.progress().iteration, called - all.begin(), skipped - all.begin())};
  }

  void average_gradients(const Model& model, const Step& step) override {
    const auto all = static_cast<double>(std::max<std::int64_t>(step.examples(), 1));
    if (!options_.observe_only)
      training::average_gradients(*ranks_, model.parameters(), static_cast<double>(own_examples_) / all);
  }

  void share_numbers(Step& step) override {
    std::map<std::string, RankTotals> own;
    for (const auto& [key, weighted] : unshared_numbers_) {
      // Those of a cancelled step are gone.
      if (const auto* entry = step.observation().find(key))
        own.emplace(key, RankTotals::of(*entry, weighted, own_examples_));
    }
    for (const auto& [key, all] : RankTotals::add_up(*ranks_, std::move(own)))
      step.report({}, key, all.value(key), all.options());
    unshared_numbers_.clear();
  }

  void set_aside_unshared(Step& step) override {
    if (!step.shared()) step.set_examples(0);
    if (unshared_numbers_.empty()) return;
    const Observation own = step.observation();
    step.drop([this](const std::string& key) { return unshared_numbers_.contains(key); });
    const std::string table = fmt::format("rank_{}", ranks_->rank());
    for (const auto& [key, value, options] : own) {
      if (unshared_numbers_.contains(key)) step.report(table, key, Value{value}, options);
    }
    notice(
        fmt::format("The row of iteration {} lacks {}{}, since the job failed before the ranks could average. This "
                    "rank's own values are under {}.",
                    step.progress().iteration, in_quotes(unshared_numbers_.begin()->first),
                    unshared_numbers_.size() > 1 ? " and the step's other numbers" : "", in_quotes(table)));
  }

  void share_stop(StopCondition& stop) override {
    StopCondition::Reasons any_rank;
    for (const auto& rank : ranks_->gather(StopCondition::Reasons{stop_requested_, stop.reasons().fired}))
      any_rank = {any_rank.requested || rank.requested, any_rank.fired || rank.fired};
    stop.set(any_rank);
  }

 private:
  /// A rank without examples may report the NaN of an empty mean. Extensions that read it early see that it has no
  /// weight.
  void unweight_empty_means(Step& step) const {
    for (const auto& [key, weighted] : unshared_numbers_) {
      const Observation::Entry* const entry = step.observation().find(key);
      if (entry == nullptr || !std::isnan(entry->value.item())) continue;
      step.report({}, key, Value{entry->value}, {.weight = 0, .summed = entry->options.summed, .accumulate = false});
    }
  }

  /// Either rank 0 has resumed for all, or each rank has for itself.
  void share_resume(const std::vector<Parameter>& parameters, const Step& step, Checkpoints& checkpoints) {
    if (!any(checkpoints.restored() && ranks_->rank() > 0)) {
      if (std::ranges::any_of(parameters, &Parameter::sharded)) {
        throw ArgumentError{
            "Resuming: only rank 0 has a snapshot, and it lacks the others' pieces of the sharded parameters. Bring "
            "back their snapshots, or remove it."};
      }
      broadcast_state(*ranks_, resumed_state_);
      if (!checkpoints.restored()) checkpoints.resume(resumed_state_, false);
    }
    resumed_state_.clear();
    if (ranks_->all_equal(std::to_string(step.progress().iteration))) return;
    throw ArgumentError{fmt::format(
        "Resuming: rank {} is at iteration {}, and another is not. Remove the snapshots that not every rank has.",
        ranks_->rank(), step.progress().iteration)};
  }

  std::shared_ptr<Communicator> ranks_;
  DistributeOptions options_;
  /// What this rank resumed from, until the others have it.
  SavedState resumed_state_;
  bool stop_requested_ = false;
  std::int64_t own_examples_ = 0;
  /// The keys of the numbers that the step itself has reported, and whether it gave them a weight.
  std::map<std::string, bool> unshared_numbers_;
};

}  // namespace

Communicator& one_rank() {
  static Communicator alone;
  return alone;
}

std::unique_ptr<Ranks> make_ranks(std::shared_ptr<Communicator> communicator, const DistributeOptions& options) {
  if (communicator->size() == 1) return std::make_unique<Ranks>();
  return std::make_unique<SeveralRanks>(std::move(communicator), options);
}

}  // namespace spotter::detail::training
