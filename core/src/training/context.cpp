#include <spotter/runtime/notice.hpp>

#include "support/text.hpp"
#include "training/loop.hpp"

namespace spotter {

using detail::training::Attached;
using detail::training::Loop;
using detail::training::one_rank;

const Progress& Context::progress() const { return loop_->step_.progress(); }
const Progress& Context::previous() const { return loop_->step_.previous(); }
std::optional<Interval> Context::length() const { return loop_->stop_.length(); }
std::vector<Parameter> Context::parameters() const {
  return loop_->guard([&] { return loop_->model_->parameters(); });
}
std::vector<StateTensor> Context::optimizer_state() const {
  return loop_->guard([&] { return loop_->model_->optimizer_state(); });
}
Hyperparameters Context::hyperparameters() const {
  return loop_->guard([&] { return loop_->model_->hyperparameters(); });
}
std::vector<LayerOutline> Context::outline() const {
  return loop_->guard([&] { return loop_->model_->outline(); });
}
Stream Context::stream() const {
  return loop_->guard([&] { return loop_->model_->stream(); });
}
const Observation& Context::observation() const { return loop_->step_.observation(); }
void Context::request_stop() { loop_->ranks_->request_stop(loop_->stop_); }
bool Context::stop_requested() const { return loop_->stop_.reasons().requested; }
bool Context::resuming() const { return loop_->checkpoints_.resuming(); }
const std::string& Context::run_id() const { return loop_->checkpoints_.run_id(); }

Part Context::job() const { return loop_->ranks_->communicator().part(); }

Communicator& Context::communicator() const {
  const bool alone = loop_->failed_ || loop_->extensions_.rank_local_call();
  return alone ? one_rank() : loop_->ranks_->communicator();
}

void Context::set_hyperparameter(std::string_view name, double value) {
  loop_->guard([&] {
    const Hyperparameters known = hyperparameters();
    if (known.contains(name)) return loop_->model_->set_hyperparameter(name, value);
    std::string names;
    for (const auto& entry : known) names += (names.empty() ? "" : ", ") + in_quotes(entry.first);
    throw ArgumentError{fmt::format("Setting the hyperparameter {}: the model has {}.", in_quotes(name),
                                    names.empty() ? "none" : "only " + names)};
  });
}

void Context::report(std::string_view key, Value value, ReportOptions options) {
  loop_->expect(loop_->step_.row_open(), "report",
                "no row is open. To report in the last step, give the extension a trigger with at_end()");
  const Attached* const caller = loop_->extensions_.caller();
  const bool is_number = value.size() == 1 && value.axes().empty() && !options.constant;
  loop_->guard([&] {
    loop_->step_.report(caller != nullptr ? caller->name : std::string_view{}, key, std::move(value), options);
  });
  if (caller == nullptr && is_number) loop_->ranks_->note_number(key, options.weight != 1);
}

void Context::report(const Finding& finding) {
  loop_->expect(loop_->phase_ < Loop::Phase::finalizing, "report", "the reporters are closed. Report it in on_stop");
  loop_->guard([&] {
    for (const std::string* text : {&finding.rule, &finding.tensor, &finding.evidence, &finding.advice}) {
      if (!is_text(*text))
        throw ArgumentError{
            fmt::format("Reporting a finding: {} holds a NUL or is not valid UTF-8.", in_quotes(*text))};
    }
    loop_->phase_ < Loop::Phase::between_steps ? loop_->early_findings_.push_back(finding) : loop_->announce(finding);
  });
}

bool Context::tapping() const {
  return loop_->guard([this] {
    return std::ranges::any_of(loop_->extensions_.all(),
                               [this](const Attached& one) { return one.takes_taps && loop_->wants_taps(one); });
  });
}

void Context::tap(std::string_view name, const TensorView& tensor, TapOptions options) {
  if (!tapping()) return;
  const Tap tap{std::string{name}, tensor, options};
  loop_->guard([&] { loop_->show_taps({&tap, 1}); });
}

Statistics Context::statistics(Attribute attribute, const StatisticsOptions& options) {
  const Model& model = *loop_->model_;
  const Attached* const caller = loop_->extensions_.caller();
  if (caller != nullptr && communicator().size() == job().count) {
    const auto version = caller->read_only ? std::optional{loop_->extensions_.version()} : std::nullopt;
    return loop_->statistics_.shared(model, communicator(), attribute, options, version);
  }
  for (const Parameter& parameter : job().count > 1 ? parameters() : std::vector<Parameter>{}) {
    if (!parameter.sharded || (attribute == Attribute::grad && !parameter.grad)) continue;
    const std::string fault =
        fmt::format("Statistics of the sharded parameter {} need every rank", in_quotes(parameter.name));
    if (caller != nullptr && caller->first_rank_only)
      throw ArgumentError{
          fmt::format("{}. Attach {} with {{.first_rank_only = false}}.", fault, in_quotes(caller->name))};
    if (!std::exchange(loop_->shards_noticed_, true))
      notice(fault + ", so these are of this rank's piece. For the whole tensor, ask in an extension's run().");
  }
  return loop_->guard([&] { return loop_->statistics_.compute(model, one_rank(), attribute, options); });
}

Statistics Context::statistics(Attribute attribute, std::initializer_list<Statistic> statistics) {
  // An empty pair of braces comes here, and means the default options.
  return this->statistics(attribute,
                          statistics.size() > 0 ? StatisticsOptions{.statistics = statistics} : StatisticsOptions{});
}

void Context::count_examples(std::int64_t count) {
  loop_->expect(loop_->phase_ == Loop::Phase::gradients, "count_examples",
                "the step calls it, before it calls before_update");
  loop_->guard([&] {
    if (count < 0) throw ArgumentError{fmt::format("count_examples: the count {} is negative.", count)};
    loop_->step_.count_examples(count);
  });
}

bool Context::before_update() {
  if (loop_->phase_ == Loop::Phase::gradients) loop_->guard([this] { loop_->before_update(); });
  loop_->expect(loop_->phase_ == Loop::Phase::update, "before_update", "only the step calls it");
  return !loop_->step_.update_skipped();
}

void Context::reopen_gradients() {
  if (loop_->phase_ == Loop::Phase::update) loop_->phase_ = Loop::Phase::gradients;
  loop_->expect(loop_->phase_ == Loop::Phase::gradients, "reopen_gradients", "only the step calls it");
  loop_->step_.set_update_skipped(false);
}

void Context::skip_update() {
  loop_->expect(loop_->phase_ == Loop::Phase::before_update, "skip_update",
                "it belongs in an extension's before_update");
  loop_->step_.set_update_skipped(true);
}

bool Context::due() const {
  loop_->expect(loop_->phase_ == Loop::Phase::before_update, "due", "it belongs in an extension's before_update");
  return loop_->extensions_.caller()->trigger->may_fire(*this);
}

void Context::save_state(std::function<void(SavedState)> receiver, std::function<void(const Serializer&)> object) {
  loop_->expect(loop_->phase_ < Loop::Phase::finalizing, "save_state", "to save at the end, call it in on_stop");
  loop_->guard([&] {
    if (!receiver) throw ArgumentError{"save_state: the receiver is empty."};
  });
  const Attached* const caller = loop_->extensions_.caller();
  if (!object && caller != nullptr && caller->first_rank_only && job().count > 1 &&
      std::ranges::any_of(parameters(), &Parameter::sharded)) {
    throw ArgumentError{
        "Saving the run: rank 0 has only its own piece of the sharded parameters. Give each rank's Snapshot its own "
        "prefix, and attach it with {.first_rank_only = false}."};
  }
  loop_->checkpoints_.request({std::move(receiver), std::move(object)});
}

void Context::resume(SavedState state) {
  loop_->expect(loop_->phase_ == Loop::Phase::preparing, "resume", "it belongs in an extension's prepare");
  loop_->expect(state.empty() || !loop_->checkpoints_.restored(), "resume",
                "another extension has resumed this run already");
  loop_->checkpoints_.resume(state, job().index == 0);
  loop_->ranks_->note_resume(std::move(state));
}

}  // namespace spotter
