#include <algorithm>
#include <spotter/runtime/error.hpp>
#include <spotter/training/context.hpp>

#include "support/text.hpp"
#include "training/run.hpp"

namespace spotter {

const Progress& Context::progress() const { return run_->row_.progress; }
const Progress& Context::previous() const { return run_->row_.previous; }
std::optional<Interval> Context::length() const { return run_->length_; }
std::vector<Parameter> Context::parameters() const { return run_->model_->parameters(); }
Hyperparameters Context::hyperparameters() const { return run_->model_->hyperparameters(); }
std::vector<LayerOutline> Context::outline() const { return run_->model_->outline(); }
Stream Context::stream() const { return run_->model_->stream(); }
const Observation& Context::observation() const { return run_->row_.observation; }
void Context::request_stop() { run_->stop_requested_ = true; }
bool Context::stop_requested() const { return run_->stop_requested_; }
bool Context::resuming() const { return run_->resuming_; }

void Context::set_hyperparameter(std::string_view name, double value) {
  const Hyperparameters known = hyperparameters();
  if (known.contains(name)) return run_->model_->set_hyperparameter(name, value);
  std::string names;
  for (const auto& entry : known) names += (names.empty() ? "" : ", ") + in_quotes(entry.first);
  throw ArgumentError{fmt::format("Setting the hyperparameter {}: the model has {}.", in_quotes(name),
                                  names.empty() ? "none" : "only " + names)};
}

void Context::report(std::string_view key, Value value, ReportOptions options) {
  run_->expect(run_->row_open_, "report",
               "no row is open. To report in the last step, give the extension a trigger with at_end()");
  const std::string_view owner = run_->caller_ != nullptr ? run_->caller_->name : std::string_view{};
  run_->keys_.set(run_->row_.observation, owner, key, std::move(value), options);
}

Statistics Context::statistics(Attribute attribute, const StatisticsOptions& options) {
  // The step's own code changes tensors as it goes, so only extensions share answers.
  const bool shared = run_->caller_ != nullptr;
  for (const auto& answer : run_->answers_) {
    if (shared && answer.attribute == attribute && answer.options == options) return answer.statistics;
  }

  std::vector<TensorView> tensors;
  Axis axis{.name = "parameter"};
  for (Parameter& parameter : parameters()) {
    if (attribute == Attribute::grad && !parameter.grad) continue;
    tensors.push_back(std::move(attribute == Attribute::grad ? *parameter.grad : parameter.data));
    axis.labels.push_back(std::move(parameter.name));
  }

  // Reporters tell by its address that an axis is unchanged.
  auto& axes = run_->axes_;
  const auto same = std::ranges::find_if(axes, [&](const auto& known) { return known && *known == axis; });
  auto& labels = axes.at(static_cast<std::size_t>(attribute));
  labels = same != axes.end() ? *same : std::make_shared<const Axis>(std::move(axis));

  if (!run_->engine_) run_->engine_.emplace();
  Statistics statistics = run_->engine_->compute(tensors, options).with_axis(labels);
  if (shared) run_->answers_.push_back({attribute, options, statistics});
  return statistics;
}

Statistics Context::statistics(Attribute attribute, std::initializer_list<Statistic> statistics) {
  return this->statistics(attribute, StatisticsOptions{.statistics = statistics});
}

void Context::count_examples(std::int64_t count) {
  run_->expect(run_->phase_ == detail::Run::Phase::gradients, "count_examples",
               "the step calls it, before it calls before_update");
  if (count < 0) throw ArgumentError{fmt::format("count_examples: the count {} is negative.", count)};
  std::int64_t& examples = run_->row_.progress.examples;
  examples = (std::exchange(run_->counted_examples_, true) ? examples : previous().examples) + count;
}

bool Context::before_update() {
  if (run_->phase_ == detail::Run::Phase::gradients) run_->run_before_update();
  run_->expect(run_->phase_ == detail::Run::Phase::update, "before_update", "only the step calls it");
  return !run_->update_skipped_;
}

void Context::skip_update() {
  run_->expect(run_->phase_ == detail::Run::Phase::before_update, "skip_update",
               "it belongs in an extension's before_update");
  run_->update_skipped_ = true;
}

bool Context::due() const {
  run_->expect(run_->phase_ == detail::Run::Phase::before_update, "due", "it belongs in an extension's before_update");
  return run_->caller_->trigger->may_fire(*this);
}

void Context::save_state(std::function<void(SavedState)> receiver) {
  run_->expect(run_->phase_ < detail::Run::Phase::finalizing, "save_state", "to save at the end, call it in on_stop");
  if (!receiver) throw ArgumentError{"save_state: the receiver is empty."};
  run_->receivers_.push_back(std::move(receiver));
}

void Context::resume(SavedState state) {
  run_->expect(run_->phase_ == detail::Run::Phase::preparing, "resume", "it belongs in an extension's prepare");
  if (!state.empty()) {
    run_->expect(!run_->restored_, "resume", "another extension has resumed this run already");
    run_->restore(std::move(state));
    run_->answers_.clear();
  }
  run_->resuming_ = true;
}

}  // namespace spotter
