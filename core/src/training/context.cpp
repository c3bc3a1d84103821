#include <algorithm>
#include <spotter/runtime/error.hpp>
#include <spotter/training/context.hpp>
#include <utility>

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
void Context::request_stop() { (run_->ranks_ ? run_->stop_wanted_ : run_->stop_requested_) = true; }
bool Context::stop_requested() const { return run_->stop_requested_; }
bool Context::resuming() const { return run_->resuming_; }

Communicator& Context::communicator() const {
  static Communicator alone;
  const bool apart = run_->failed_ || run_->apart_ || (run_->caller_ != nullptr && run_->caller_->first_rank_only);
  return run_->ranks_ && !apart ? *run_->ranks_ : alone;
}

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
  const bool pooled = run_->ranks_ && owner.empty() && value.size() == 1 && value.axes().empty() && !options.constant;
  run_->keys_.set(run_->row_.observation, owner, key, std::move(value), options);
  if (pooled) detail::expand_key({}, key, run_->step_keys_.emplace_back());
}

void Context::report(const Finding& finding) {
  run_->expect(run_->phase_ > detail::Run::Phase::between_steps && run_->phase_ < detail::Run::Phase::finalizing,
               "report", "a finding belongs in a step, in on_stop or in on_error");
  for (const std::string* text : {&finding.rule, &finding.tensor, &finding.evidence, &finding.advice}) {
    if (!is_text(*text))
      throw ArgumentError{fmt::format("Reporting a finding: {} holds a NUL or is not valid UTF-8.", in_quotes(*text))};
  }
  Finding dated = finding;
  if (dated.found_at == 0) dated.found_at = progress().iteration;
  run_->announce(dated);
}

bool Context::tapping() const {
  return std::ranges::any_of(run_->extensions_, [this](const auto& attached) { return run_->wants_taps(attached); });
}

void Context::tap(std::string_view name, const TensorView& tensor, TapOptions options) {
  if (!tapping()) return;
  const Tap tap{std::string{name}, tensor, options};
  run_->show_taps({&tap, 1});
}

Statistics Context::statistics(Attribute attribute, const StatisticsOptions& options) {
  // The step's own code changes tensors as it goes, so only extensions share answers.
  // An answer that only one rank has would keep it out of the next collective call.
  Communicator alone;
  Communicator& ranks = run_->caller_ != nullptr ? communicator() : alone;
  const bool shared = run_->caller_ != nullptr && (!run_->ranks_ || ranks.size() > 1);
  for (const auto& answer : run_->answers_) {
    if (shared && answer.attribute == attribute && answer.options == options) return answer.statistics;
  }

  std::vector<RankTensor> tensors;
  Axis axis{.name = "parameter"};
  for (Parameter& parameter : parameters()) {
    if (attribute == Attribute::grad && !parameter.grad) continue;
    tensors.push_back({std::move(attribute == Attribute::grad ? *parameter.grad : parameter.data), parameter.sharded});
    axis.labels.push_back(std::move(parameter.name));
  }

  // Reporters tell by its address that an axis is unchanged.
  auto& axes = run_->axes_;
  const auto same = std::ranges::find_if(axes, [&](const auto& known) { return known && *known == axis; });
  auto& labels = axes.at(static_cast<std::size_t>(attribute));
  labels = same != axes.end() ? *same : std::make_shared<const Axis>(std::move(axis));

  if (!run_->engine_) run_->engine_.emplace();
  Statistics statistics = run_->engine_->compute(ranks, tensors, options).with_axis(labels);
  if (shared) run_->answers_.push_back({attribute, options, statistics});
  return statistics;
}

Statistics Context::statistics(Attribute attribute, std::initializer_list<Statistic> statistics) {
  // An empty pair of braces comes here, and means the default options.
  return this->statistics(attribute,
                          statistics.size() > 0 ? StatisticsOptions{.statistics = statistics} : StatisticsOptions{});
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

void Context::save_state(std::function<void(SavedState)> receiver, std::function<void(const Serializer&)> object) {
  run_->expect(run_->phase_ < detail::Run::Phase::finalizing, "save_state", "to save at the end, call it in on_stop");
  if (!receiver) throw ArgumentError{"save_state: the receiver is empty."};
  if (!object && run_->ranks_ && run_->caller_ != nullptr && run_->caller_->first_rank_only &&
      std::ranges::any_of(parameters(), &Parameter::sharded)) {
    throw ArgumentError{
        "Saving the run: rank 0 has only its own piece of the sharded parameters. Give each rank's Snapshot its own "
        "prefix, and attach it with {.first_rank_only = false}."};
  }
  run_->receivers_.push_back({std::move(receiver), std::move(object)});
}

void Context::resume(SavedState state) {
  run_->expect(run_->phase_ == detail::Run::Phase::preparing, "resume", "it belongs in an extension's prepare");
  if (!state.empty()) {
    run_->expect(!run_->restored_, "resume", "another extension has resumed this run already");
    run_->restore(state);
    if (run_->ranks_) run_->resumed_state_ = std::move(state);
    run_->answers_.clear();
  }
  run_->resuming_ = true;
}

}  // namespace spotter
