#include <spotter/runtime/error.hpp>
#include <spotter/training/trainer.hpp>
#include <spotter/training/triggers.hpp>
#include <utility>

#include "support/text.hpp"
#include "training/loop.hpp"

namespace spotter {

using detail::training::Loop;

namespace {

class FixedModel final : public Model {
 public:
  explicit FixedModel(std::vector<Parameter> parameters) : parameters_{std::move(parameters)} {
    std::set<std::string_view> names;
    for (const Parameter& parameter : parameters_) {
      if (names.insert(parameter.name).second) continue;
      throw ArgumentError{fmt::format("ExtensionManager: two parameters are named {}. Give each its own name.",
                                      in_quotes(parameter.name))};
    }
  }

  [[nodiscard]] std::vector<Parameter> parameters() const override { return parameters_; }

 private:
  std::vector<Parameter> parameters_;
};

class Function final : public Extension {
 public:
  explicit Function(std::function<void(Context&)> function) : function_{std::move(function)} {
    if (!function_) throw ArgumentError{"extend: the function is empty."};
  }

  [[nodiscard]] ExtensionOptions defaults() const override { return {.name = "function"}; }
  void run(Context& context) override { function_(context); }

 private:
  std::function<void(Context&)> function_;
};

std::int64_t epoch_size_of(const std::shared_ptr<Updater>& updater) {
  if (!updater) throw ArgumentError{"Trainer: the updater is null."};
  return updater->epoch_size();
}

}  // namespace

std::string Reporter::name() const { return detail::training::class_name(typeid(*this)); }

ExtensionManager::ExtensionManager(std::shared_ptr<Model> model, ManagerOptions options)
    : loop_{std::make_unique<Loop>(std::move(model), std::move(options))} {}

ExtensionManager::ExtensionManager(std::vector<Parameter> parameters, ManagerOptions options)
    : ExtensionManager{std::make_shared<FixedModel>(std::move(parameters)), std::move(options)} {}

ExtensionManager::ExtensionManager(ExtensionManager&&) noexcept = default;

ExtensionManager::~ExtensionManager() {
  if (!loop_ || !loop_->inherited()) return;
  // Its destructors would wait for threads that only the parent has. It stays reachable, for leak checkers.
  static auto* const abandoned = std::make_unique<std::vector<std::unique_ptr<Loop>>>().release();
  abandoned->push_back(std::move(loop_));
}

void ExtensionManager::extend(std::shared_ptr<Extension> extension, ExtensionOptions options) {
  loop_->expect(loop_->phase_ == Loop::Phase::attaching, "extend", "attach everything before the run starts");
  if (!extension) throw ArgumentError{"extend: the extension is null."};
  loop_->extensions_.add(std::move(extension), std::move(options));
}

void ExtensionManager::extend(std::function<void(Context&)> function, ExtensionOptions options) {
  extend(Function{std::move(function)}, std::move(options));
}

void ExtensionManager::extend(std::shared_ptr<Reporter> reporter) {
  loop_->expect(loop_->phase_ == Loop::Phase::attaching, "extend", "attach everything before the run starts");
  if (!reporter) throw ArgumentError{"extend: the reporter is null."};
  loop_->reporters_.add(std::move(reporter));
}

void ExtensionManager::distribute(std::shared_ptr<Communicator> ranks, DistributeOptions options) {
  loop_->expect(loop_->phase_ == Loop::Phase::attaching, "distribute", "call it before the run starts");
  if (!ranks) throw ArgumentError{"distribute: the communicator is null."};
  loop_->ranks_ = detail::training::make_ranks(std::move(ranks), options);
}

void ExtensionManager::step(const std::function<void(Context&)>& body) {
  Context& context = loop_->begin_step(/*has_body=*/true);
  try {
    body(context);
  } catch (...) {
    loop_->fail(std::current_exception());
    throw;
  }
  loop_->end_step(/*has_body=*/true);
}

void ExtensionManager::fail(std::exception_ptr error) {
  if (!error) throw ArgumentError{"fail: the error is null. Give std::current_exception()."};
  const Loop::Phase phase = loop_->phase_;
  loop_->expect(loop_->in_callback_step() || phase == Loop::Phase::attaching || phase == Loop::Phase::between_steps ||
                    phase == Loop::Phase::ended,
                "fail", "inside step() or an extension, throw instead");
  loop_->fail(error);
}

void ExtensionManager::start() { loop_->start(); }
bool ExtensionManager::running() { return loop_->running(); }
Context& ExtensionManager::begin_step() { return loop_->begin_step(/*has_body=*/false); }
void ExtensionManager::end_step() { loop_->end_step(/*has_body=*/false); }
void ExtensionManager::cancel_step() { loop_->cancel_step(); }
SavedState ExtensionManager::save_state() { return loop_->save_state(); }
void ExtensionManager::finish() { loop_->finish(); }
const Progress& ExtensionManager::progress() const { return loop_->context_.progress(); }
bool ExtensionManager::stop_requested() const { return loop_->context_.stop_requested(); }

Trainer::Trainer(std::shared_ptr<Updater> updater, Interval length) : Trainer{std::move(updater), after(length)} {}

Trainer::Trainer(std::shared_ptr<Updater> updater, Trigger stop)
    : ExtensionManager{updater, {.epoch_size = epoch_size_of(updater), .stop = std::move(stop)}},
      updater_{std::move(updater)} {}

void Trainer::run() {
  const std::shared_ptr<Updater> updater = std::exchange(updater_, nullptr);
  if (!updater)
    throw ArgumentError{"Trainer::run: it has run already. Make a new Trainer, and resume from a snapshot."};
  const std::function<void(Context&)> update = [&](Context& context) { updater->update(context); };
  while (running()) step(update);
  finish();
}

}  // namespace spotter
