// A run from start to end. One step is begin_step(), before_update() if the step asks for it, and end_step().

#include "training/loop.hpp"

#include "support/text.hpp"

namespace spotter::detail::training {
namespace {

Model& checked(const std::shared_ptr<Model>& model) {
  if (!model) throw ArgumentError{"ExtensionManager: the model is null."};
  return *model;
}

}  // namespace

Loop::Loop(std::shared_ptr<Model> model, ManagerOptions options)
    : model_{std::move(model)},
      step_{{.epoch_size = options.epoch_size}},
      stop_{options.length, std::move(options.stop)},
      checkpoints_{checked(model_), step_, stop_, extensions_, reporters_} {
  if (options.epoch_size < 0) {
    throw ArgumentError{fmt::format("ExtensionManager: the epoch size {} is negative.", options.epoch_size)};
  }
}

Loop::~Loop() {
  if (phase_ != Phase::between_steps && !callback_step_) return;
  try {
    // An exception is no orderly stop: the owner's own state may be half-way to the next step.
    const Error unwinding{callback_step_ ? "an exception ended the loop in a step."
                                         : "an exception ended the loop between two steps."};
    std::uncaught_exceptions() > 0 ? fail(std::make_exception_ptr(unwinding)) : finish();
  } catch (...) {
    print_error("while finishing the run", std::current_exception());
  }
}

void Loop::refuse(std::string_view call, std::string_view rule) {
  const std::string who = extensions_.caller() != nullptr ? " by " + in_quotes(extensions_.caller()->name) : "";
  const auto error = std::make_exception_ptr(ArgumentError{fmt::format(
      "{} was called{} at the wrong time: {}.", call, who, phase_ == Phase::ended ? "the run has ended" : rule)});
  if (in_callback_step()) fail(error);
  std::rethrow_exception(error);
}

void Loop::refuse_if_inherited() const {
  if (inherited())
    throw ArgumentError{"A forked child cannot go on with its parent's run. End it with _exit(), or start a new run."};
}

void Loop::start() {
  if (phase_ != Phase::attaching) return;
  started_in_ = {};
  try {
    phase_ = Phase::preparing;
    if (ranks_->communicator().rank() > 0) extensions_.disable_first_rank_only();
    extensions_.call_each([this](Attached& attached) { attached.extension->prepare(context_); });
    ranks_->join(*model_, step_, checkpoints_);
    checkpoints_.share_run_id(ranks_->communicator());
    initialize();
    phase_ = Phase::between_steps;
  } catch (...) {
    fail(std::current_exception());
    throw;
  }
}

void Loop::initialize() {
  phase_ = Phase::initializing;
  // Before any output exists, since a length in epochs throws here if the run has none.
  stop_.check_at_start(context_);
  step_.start_clock();

  const bool writes = ranks_->communicator().rank() == 0;
  const auto describe = [this] {
    return RunDescription{model_->stream().device(), step_.progress(),        stop_.length(),
                          model_->hyperparameters(), checkpoints_.resuming(), checkpoints_.run_id()};
  };
  if (writes) reporters_.visit([&](const std::string&, const Reporter& reporter) { reporter.check(describe()); });
  // A barrier: no rank changes a file until rank 0 has come this far.
  ranks_->any(false);

  step_.open_row();
  extensions_.call_each([this](Attached& attached) {
    attached.extension->initialize(context_);
    attached.initialized = true;
  });
  // The report of a resumed run has this row already, but may lack the constants of a newly added extension.
  const bool is_new_run = step_.progress().iteration == 0;
  if (!is_new_run) step_.drop([](const std::string&) { return true; });
  if (writes) reporters_.open(describe());

  extensions_.call_each([&](Attached& attached) {
    if (is_new_run && attached.call_before_training) attached.extension->run(context_);
  });
  while (!early_findings_.empty()) {
    for (Finding& finding : std::exchange(early_findings_, {})) announce(std::move(finding));
  }

  // Constants alone make no row: they stay for the first step's.
  if (!std::ranges::all_of(step_.observation(), [](const auto& entry) { return entry.options.constant; }))
    deliver_row();
  step_.close_row();
  save_if_requested();
  ranks_->share_stop(stop_);
}

bool Loop::running() {
  start();
  return !inherited() && phase_ < Phase::stopping && !stop_.met(step_.progress());
}

Context& Loop::begin_step(bool has_body) {
  start();
  refuse_if_inherited();
  expect(phase_ == Phase::between_steps, has_body ? "step" : "begin_step", "steps do not nest");
  callback_step_ = !has_body;
  step_.begin();
  phase_ = Phase::gradients;
  return context_;
}

bool Loop::wants_taps(const Attached& attached) {
  if (!attached.takes_taps || phase_ != Phase::gradients) return false;
  step_.read_clock();
  // Until the ranks have added up their examples, the trigger sees an upper bound.
  const std::int64_t examples = step_.examples();
  step_.set_examples(ranks_->most_examples(step_));
  const bool wants = attached.trigger->may_fire(context_);
  step_.set_examples(examples);
  return wants;
}

void Loop::show_taps(std::span<const Tap> taps) {
  extensions_.call_each([&](Attached& attached) {
    if (wants_taps(attached)) attached.extension->on_taps(context_, taps);
  });
}

void Loop::complete_gradients(bool in_before_update) {
  step_.read_clock();
  ranks_->share_progress(step_, in_before_update);
  if (context_.tapping()) show_taps(model_->taps());
}

void Loop::before_update() {
  refuse_if_inherited();
  complete_gradients(/*in_before_update=*/true);
  ranks_->average_gradients(*model_, step_);
  phase_ = Phase::before_update;
  extensions_.call_each([this](Attached& attached) { attached.extension->before_update(context_); });
  step_.set_update_skipped(ranks_->any(step_.update_skipped()));
  phase_ = Phase::update;
}

void Loop::end_step(bool has_body) {
  refuse_if_inherited();
  expect(has_body || in_callback_step(), "end_step", "it follows the loop's own begin_step");
  callback_step_ = false;
  try {
    if (phase_ == Phase::gradients) complete_gradients(/*in_before_update=*/false);
    ranks_->share_numbers(step_);
    after_update();
    reporters_.check();
    deliver_row();
    save_if_requested();
    phase_ = Phase::between_steps;
  } catch (...) {
    fail(std::current_exception());
    throw;
  }
}

void Loop::cancel_step() {
  refuse_if_inherited();
  expect(in_callback_step(), "cancel_step", "it follows the loop's own begin_step");
  callback_step_ = false;
  step_.cancel();
  phase_ = Phase::between_steps;
}

SavedState Loop::save_state() {
  start();
  refuse_if_inherited();
  expect(phase_ == Phase::between_steps || in_callback_step(), "save_state",
         "inside step() or an extension, call Context::save_state");
  try {
    before_save();
    return checkpoints_.committed_state(phase_ == Phase::gradients ? step_.previous() : step_.progress(), false);
  } catch (...) {
    fail(std::current_exception());
    throw;
  }
}

void Loop::after_update() {
  phase_ = Phase::after_update;
  extensions_.call_each([this](Attached& attached) {
    if (!attached.trigger->fires(context_)) return;
    attached.extension->run(context_);
    refuse_if_inherited();
  });
  // Before the state is saved, so that a run resumed from its last step knows that it is over.
  stop_.check_after_step(context_);
  ranks_->share_stop(stop_);
  for (Attached& attached : extensions_.all()) {
    if (!attached.record || (*attached.record)->fires(context_)) continue;
    step_.drop([prefix = attached.name + '/'](const std::string& key) { return key.starts_with(prefix); });
  }
}

void Loop::deliver_row() {
  step_.close_row();
  if (reporters_.active()) reporters_.push(step_.take_row());
  step_.clear_row();
}

void Loop::announce(Finding finding) {
  refuse_if_inherited();
  if (finding.found_at == 0) finding.found_at = step_.progress().iteration;
  if (reporters_.active()) reporters_.push(finding);
  extensions_.call_initialized([&](Extension& extension) { extension.on_finding(context_, finding); },
                               /*rank_local=*/true);
}

void Loop::before_save() {
  extensions_.call_initialized([this](Extension& extension) { extension.before_save(context_); }, /*rank_local=*/true);
}

void Loop::save_if_requested() {
  if (!checkpoints_.requested()) return;
  before_save();
  checkpoints_.save(failed_);
}

void Loop::finish() {
  start();
  if (phase_ == Phase::ended || inherited()) return;
  expect(phase_ == Phase::between_steps, "finish",
         callback_step_ ? "call end_step first" : "inside a step, call request_stop");
  try {
    phase_ = Phase::stopping;
    extensions_.call_each([this](Attached& attached) { attached.extension->on_stop(context_); });
    save_if_requested();
  } catch (...) {
    fail(std::current_exception());
    throw;
  }
  FirstError errors;
  shut_down(errors);
  if (errors.first()) std::rethrow_exception(errors.first());
}

void Loop::fail(std::exception_ptr error) {
  if (phase_ == Phase::ended || inherited()) return;
  const bool in_step = phase_ > Phase::between_steps && phase_ < Phase::stopping;
  if (in_step) step_.read_clock();
  failed_ = true;
  callback_step_ = false;
  ranks_->communicator().abandon(message_of(error));
  // These requests were for the state of a whole step.
  checkpoints_.cancel_requests();
  FirstError errors;
  errors.add(error);
  phase_ = Phase::stopping;
  for (Finding& finding : early_findings_) errors.attempt([&] { announce(std::move(finding)); });
  extensions_.call_initialized(
      [&](Extension& extension) { errors.attempt([&] { extension.on_error(context_, error); }); });
  if (in_step && reporters_.active()) errors.attempt([this] { ranks_->set_aside_unshared(step_); });
  // Before the first step, only a row with something in it is kept.
  if (step_.row_open() && (in_step || (step_.progress().iteration == 0 && !step_.observation().empty()))) {
    errors.attempt([this] { deliver_row(); });
  }
  errors.attempt([this] { save_if_requested(); });
  shut_down(errors);
}

void Loop::shut_down(FirstError& errors) {
  step_.close_row();
  phase_ = Phase::finalizing;
  reporters_.close(errors);
  extensions_.call_initialized([&](Extension& extension) { errors.attempt([&] { extension.finalize(context_); }); });
  if (auto* const updater = dynamic_cast<Updater*>(model_.get())) errors.attempt([&] { updater->finalize(); });
  phase_ = Phase::ended;
  if (!errors.first()) return;
  ranks_->communicator().abandon(message_of(errors.first()));
  ranks_->communicator().leave();
}

}  // namespace spotter::detail::training
