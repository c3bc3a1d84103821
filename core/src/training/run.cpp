// The course of a run: attaching, starting, each step, and the two ways to end.

#include "training/run.hpp"

#include <algorithm>
#include <spotter/runtime/error.hpp>
#include <utility>

#include "support/text.hpp"
#include "training/class_name.hpp"
#include "training/gradients.hpp"

namespace spotter::detail {
namespace {

/// Gives a variable another value until the end of the scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_{&variable}, outer_{std::exchange(variable, value)} {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { *variable_ = outer_; }

 private:
  T* variable_;
  T outer_;
};

std::string claim(std::set<std::string>& taken, const std::string& wanted) {
  if (const std::string_view fault = path_fault(wanted); !fault.empty()) {
    throw ArgumentError{fmt::format("extend: {} cannot be a name, as {}.", in_quotes(wanted), fault)};
  }
  std::string name = wanted;
  for (int suffix = 1; !taken.insert(name).second; ++suffix) name = fmt::format("{}_{}", wanted, suffix);
  return name;
}

}  // namespace

Run::Run(std::shared_ptr<Model> model, ManagerOptions options)
    : model_{std::move(model)}, length_{options.length}, stop_{std::move(options.stop)} {
  if (!model_) throw ArgumentError{"ExtensionManager: the model is null."};
  if (options.epoch_size < 0) {
    throw ArgumentError{fmt::format("ExtensionManager: the epoch size {} is negative.", options.epoch_size)};
  }
  row_.progress.epoch_size = row_.previous.epoch_size = options.epoch_size;
  if (stop_ && !length_) length_ = (*stop_)->length();
}

Run::~Run() {
  if (phase_ != Phase::between_steps) return;
  // An exception in the owner's loop is no orderly stop: the loop's own state may be half-way to the next step.
  const std::exception_ptr unwinding =
      std::uncaught_exceptions() > 0 ? std::make_exception_ptr(Error{"an exception ended the loop between two steps."})
                                     : nullptr;
  try {
    unwinding ? fail(unwinding) : finish();
  } catch (...) {
    if (std::current_exception() != unwinding) print_error("while finishing the run", std::current_exception());
  }
}

void Run::enter(Phase phase) {
  phase_ = phase;
  answers_.clear();
}

void Run::expect(bool right_time, std::string_view call, std::string_view rule) const {
  if (right_time) return;
  const std::string who = caller_ != nullptr ? fmt::format(" by {}", in_quotes(caller_->name)) : "";
  throw ArgumentError{fmt::format("{} was called{} at the wrong time: {}.", call, who, rule)};
}

template <class Call>
void Run::call_each(Call call) {
  for (Attached& attached : extensions_) {
    const Override calling{caller_, &attached};
    call(attached);
  }
}

void Run::call_on_this_rank(const std::function<void(Extension&)>& call) {
  const Override alone{apart_, true};
  call_each([&](Attached& attached) {
    if (attached.initialized) call(*attached.extension);
  });
}

void Run::attach(std::shared_ptr<Extension> extension, ExtensionOptions options) {
  expect(phase_ == Phase::new_run, "extend", "attach everything before the run starts");
  if (!extension) throw ArgumentError{"extend: the extension is null."};
  const Extension& object = *extension;
  const ExtensionOptions defaults = object.defaults();
  Attached attached{
      std::move(extension),
      options.trigger ? std::move(*options.trigger) : defaults.trigger.value_or(every(iterations(1))),
      claim(extension_names_, options.name.value_or(defaults.name.value_or(class_name(typeid(object))))),
      options.priority.value_or(defaults.priority.value_or(priority::reader)),
      options.call_before_training.value_or(defaults.call_before_training.value_or(false)),
      options.record ? options.record : defaults.record,
      options.takes_taps.value_or(defaults.takes_taps.value_or(false)),
      options.first_rank_only.value_or(defaults.first_rank_only.value_or(false)),
  };
  const auto place = std::ranges::upper_bound(extensions_, attached.priority, std::greater{}, &Attached::priority);
  extensions_.insert(place, std::move(attached));
}

void Run::attach(std::shared_ptr<Reporter> reporter) {
  expect(phase_ == Phase::new_run, "extend", "attach everything before the run starts");
  if (!reporter) throw ArgumentError{"extend: the reporter is null."};
  std::string name = claim(reporter_names_, reporter->name());
  reporters_.add(std::move(name), std::move(reporter));
}

void Run::start() {
  if (phase_ != Phase::new_run) return;
  try {
    enter(Phase::preparing);
    if (ranks_ && ranks_->rank() > 0) std::erase_if(extensions_, std::mem_fn(&Attached::first_rank_only));
    call_each([this](Attached& attached) { attached.extension->prepare(context_); });
    if (ranks_) join_ranks();
    initialize();
    enter(Phase::between_steps);
  } catch (...) {
    fail(std::current_exception());
  }
}

void Run::initialize() {
  enter(Phase::initializing);
  // Asked before any output exists, since a length in epochs throws here if the run has none.
  const bool over = stop_ && (*stop_)->ended(context_, stop_fired_);
  stop_fired_ = (length_ && length_->reached(row_.progress)) || over;
  clock_start_ = Clock::now();
  earlier_time_ = row_.progress.elapsed_time;

  const bool writes = !ranks_ || ranks_->rank() == 0;
  const auto describe = [this] {
    return RunDescription{model_->stream().device(), row_.progress, length_, model_->hyperparameters(), resuming_};
  };
  if (writes) reporters_.visit([&](const std::string&, const Reporter& reporter) { reporter.check(describe()); });
  // No rank changes a file until rank 0 has come this far.
  if (ranks_) static_cast<void>(on_any_rank(false));

  row_open_ = true;
  call_each([this](Attached& attached) {
    attached.extension->initialize(context_);
    attached.initialized = true;
  });
  if (row_.progress.iteration > 0) {
    // The report has this iteration's row already, but may lack the constants of a newly added extension.
    const Observation reported = std::exchange(row_.observation, {});
    for (const auto& entry : reported) {
      if (entry.options.constant) keys_.set(row_.observation, {}, entry.key, entry.value, entry.options);
    }
  }

  if (writes) reporters_.open(describe());
  if (row_.progress.iteration == 0) {
    enter(Phase::initializing);
    call_each([this](Attached& attached) {
      if (attached.call_before_training) attached.extension->run(context_);
    });
  }

  // Constants alone make no row: they stay for the first step's.
  const auto constant = [](const Observation::Entry& entry) { return entry.options.constant; };
  if (!std::all_of(row_.observation.begin(), row_.observation.end(), constant)) deliver_row();
  row_open_ = false;
  serve_receivers();
  if (ranks_) agree_on_stopping();
}

bool Run::running() {
  start();
  return phase_ < Phase::stopping && !stop_requested_ && !stop_fired_ && !(length_ && length_->reached(row_.progress));
}

void Run::step(const std::function<void(Context&)>& body) {
  start();
  expect(phase_ == Phase::between_steps, "step", phase_ == Phase::ended ? "the run has ended" : "steps do not nest");
  try {
    row_.previous = row_.progress;
    row_.progress.iteration += 1;
    row_.progress.examples += 1;
    row_open_ = true;
    counted_examples_ = clock_read_ = update_skipped_ = progress_pooled_ = false;

    enter(Phase::gradients);
    body(context_);
    if (phase_ == Phase::gradients) complete_gradients();
    if (ranks_) pool_metrics();
    run_after_update();
    reporters_.check();
    deliver_row();
    serve_receivers();
    enter(Phase::between_steps);
  } catch (...) {
    read_clock();
    fail(std::current_exception());
  }
}

/// Once a step and before any trigger is asked, so that may_fire() and fires() see the same time.
void Run::read_clock() {
  if (std::exchange(clock_read_, true)) return;
  row_.progress.elapsed_time = earlier_time_ + std::chrono::duration<double>(Clock::now() - clock_start_).count();
}

bool Run::wants_taps(const Attached& attached) {
  if (!attached.takes_taps || phase_ != Phase::gradients) return false;
  read_clock();
  // Until the ranks have added up their examples, the most that the whole batch can have stands in.
  const std::int64_t own = row_.progress.examples - row_.previous.examples;
  const std::int64_t others = ranks_ && !progress_pooled_ ? (own + 1) * (ranks_->size() - 1) : 0;
  const Override guess{row_.progress.examples, row_.progress.examples + others};
  return attached.trigger->may_fire(context_);
}

void Run::show_taps(std::span<const Tap> taps) {
  call_each([&](Attached& attached) {
    if (wants_taps(attached)) attached.extension->on_taps(context_, taps);
  });
}

void Run::announce(const Finding& finding) {
  if (reporters_.active()) reporters_.push(finding);
  call_on_this_rank([&](Extension& extension) { extension.on_finding(context_, finding); });
}

void Run::complete_gradients() {
  read_clock();
  if (ranks_) pool_progress();
  if (context_.tapping()) show_taps(model_->taps());
}

void Run::run_before_update() {
  complete_gradients();
  if (ranks_)
    average_gradients(*ranks_, model_->parameters(), own_examples_, row_.progress.examples - row_.previous.examples);
  enter(Phase::before_update);
  call_each([this](Attached& attached) { attached.extension->before_update(context_); });
  if (ranks_) update_skipped_ = on_any_rank(update_skipped_);
  enter(Phase::update);
}

void Run::run_after_update() {
  enter(Phase::after_update);
  call_each([this](Attached& attached) {
    if (attached.trigger->fires(context_)) attached.extension->run(context_);
  });
  // Asked before the state is saved, so that a run resumed from its last step knows that it is over.
  stop_fired_ = stop_ && (*stop_)->fires(context_);
  if (ranks_) agree_on_stopping();
  for (Attached& attached : extensions_) {
    if (attached.record && !(*attached.record)->fires(context_)) KeyRegistry::drop(row_.observation, attached.name);
  }
}

void Run::deliver_row() {
  row_open_ = false;
  if (reporters_.active()) reporters_.push(Row{row_.progress, row_.previous, std::move(row_.observation)});
  row_.observation.clear();
}

void Run::serve_receivers() {
  if (receivers_.empty()) return;
  call_on_this_rank([this](Extension& extension) { extension.before_save(context_); });
  std::optional<SavedState> whole;
  for (const auto& [receive, object] : std::exchange(receivers_, {})) {
    if (object) {
      SavedState state;
      object(Serializer{state, Serializer::Mode::save});
      receive(std::move(state));
      continue;
    }
    if (!whole) {
      reporters_.commit();
      // A resume must find every row up to its state in the report. After an error the state is evidence, and is kept.
      if (!failed_) reporters_.check();
      whole = save();
    }
    receive(*whole);
  }
}

void Run::finish() {
  start();
  if (phase_ == Phase::ended) return;
  expect(phase_ == Phase::between_steps, "finish", "inside a step, call request_stop");
  try {
    enter(Phase::stopping);
    call_each([this](Attached& attached) { attached.extension->on_stop(context_); });
    serve_receivers();
  } catch (...) {
    fail(std::current_exception());
  }
  FirstError errors;
  shut_down(errors);
}

void Run::fail(std::exception_ptr error) {
  // What was reported before the first step makes a row only if there is something in it.
  const bool in_step = phase_ > Phase::between_steps;
  failed_ = true;
  if (ranks_) ranks_->abandon(message_of(error));
  // Whoever asked in this step wanted the state of a whole step.
  receivers_.clear();
  FirstError errors;
  errors.add(error);
  enter(Phase::stopping);
  call_each([&](Attached& attached) {
    if (attached.initialized) errors.attempt([&] { attached.extension->on_error(context_, error); });
  });
  if (row_open_ && (in_step || (row_.progress.iteration == 0 && !row_.observation.empty()))) {
    errors.attempt([this] { deliver_row(); });
  }
  errors.attempt([this] { serve_receivers(); });
  shut_down(errors);
  std::rethrow_exception(error);
}

void Run::shut_down(FirstError& errors) {
  row_open_ = false;
  enter(Phase::finalizing);
  reporters_.close(errors);
  call_each([&](Attached& attached) {
    if (attached.initialized) errors.attempt([&] { attached.extension->finalize(context_); });
  });
  if (auto* const updater = dynamic_cast<Updater*>(model_.get())) errors.attempt([&] { updater->finalize(); });
  enter(Phase::ended);
  try {
    errors.rethrow();
  } catch (...) {
    if (!ranks_) throw;
    ranks_->abandon(message_of(std::current_exception()));
    ranks_->leave();
    throw;
  }
}

}  // namespace spotter::detail
