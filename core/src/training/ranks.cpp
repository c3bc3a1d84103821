#include "training/ranks.hpp"

#include "support/text.hpp"
#include "training/replicas.hpp"

namespace spotter::detail::training {
namespace {

/// The ranks' reports of one number. Every field is a sum over the ranks that had examples.
struct Totals {
  double examples = 0;
  /// Each rank's is multiplied by its examples, except for the value of a count.
  double value = 0, weight = 0;
  double ranks = 0, counts = 0, dimensions = 0;
};

class SeveralRanks final : public Ranks {
 public:
  SeveralRanks(std::shared_ptr<Communicator> ranks, const DistributeOptions& options)
      : ranks_{std::move(ranks)}, options_{options} {}

  [[nodiscard]] Communicator& communicator() const override { return *ranks_; }

  void note_resume(SavedState&& state) override {
    if (!state.empty()) resumed_state_ = std::move(state);
  }
  void note_number(std::string_view key) override { expand_key({}, key, number_keys_.emplace_back()); }
  void request_stop(StopCondition& /*stop*/) override { stop_requested_ = true; }

  [[nodiscard]] std::int64_t most_examples(const Step& step) const override {
    // The ranks' parts of a batch differ by at most one example.
    return step.examples() + (own_examples_ ? 0 : (step.examples() + 1) * (ranks_->size() - 1));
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

  void share_progress(Step& step) override {
    struct Own {
      std::int64_t examples;
      double time;
    };
    own_examples_ = step.examples();
    const std::vector<Own> all = ranks_->gather(Own{step.examples(), step.progress().elapsed_time});
    step.set_time(all[0].time);
    step.set_examples(0);
    for (const Own& rank : all) step.set_examples(step.examples() + rank.examples);
  }

  void average_gradients(const Model& model, const Step& step) override {
    const auto all = static_cast<double>(std::max<std::int64_t>(step.examples(), 1));
    if (!options_.observe_only)
      training::average_gradients(*ranks_, model.parameters(), static_cast<double>(own_examples_.value()) / all);
  }

  void share_numbers(Step& step) override {
    const auto own = static_cast<double>(std::exchange(own_examples_, {}).value());
    std::map<std::string, Totals> totals;
    for (const std::string& key : std::exchange(number_keys_, {})) {
      if (own == 0) continue;
      const auto& [full, value, options] = *step.observation().find(key);
      totals[key] = {.examples = own,
                     .value = value.item() * (options.summed ? 1 : own),
                     .weight = (options.weight == own ? static_cast<double>(step.examples()) : options.weight) * own,
                     .ranks = 1,
                     .counts = options.summed ? 1.0 : 0.0,
                     .dimensions = static_cast<double>(value.shape().rank())};
    }
    totals = ranks_->reduce(
        std::move(totals), Reduction::sum,
        {&Totals::examples, &Totals::value, &Totals::weight, &Totals::ranks, &Totals::counts, &Totals::dimensions});
    for (const auto& [key, all] : totals) {
      const double number = all.counts > 0 ? all.value : all.value / all.examples;
      const std::vector<std::int64_t> ones(static_cast<std::size_t>(all.dimensions / all.ranks), 1);
      step.report({}, key, ones.empty() ? Value{number} : Value{Tensor::from<double>({number}, Shape{ones})},
                  {.weight = all.weight / all.examples, .summed = all.counts > 0});
    }
  }

  void share_stop(StopCondition& stop) override {
    StopCondition::Reasons any_rank;
    for (const auto& rank : ranks_->gather(StopCondition::Reasons{stop_requested_, stop.reasons().fired}))
      any_rank = {any_rank.requested || rank.requested, any_rank.fired || rank.fired};
    stop.set(any_rank);
  }

 private:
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
  /// Set from share_progress(), which gives the step those of all ranks, until share_numbers().
  std::optional<std::int64_t> own_examples_;
  std::vector<std::string> number_keys_;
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
