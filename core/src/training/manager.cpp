// The public faces of a run: ExtensionManager, and Trainer on top of it.

#include <spotter/runtime/error.hpp>
#include <spotter/training/trainer.hpp>
#include <spotter/training/triggers.hpp>
#include <utility>

#include "support/text.hpp"
#include "training/class_name.hpp"
#include "training/run.hpp"

namespace spotter {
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

std::string Reporter::name() const { return detail::class_name(typeid(*this)); }

ExtensionManager::ExtensionManager(std::shared_ptr<Model> model, ManagerOptions options)
    : run_{std::make_unique<detail::Run>(std::move(model), std::move(options))} {}

ExtensionManager::ExtensionManager(std::vector<Parameter> parameters, ManagerOptions options)
    : ExtensionManager{std::make_shared<FixedModel>(std::move(parameters)), std::move(options)} {}

ExtensionManager::ExtensionManager(ExtensionManager&&) noexcept = default;
ExtensionManager::~ExtensionManager() = default;

void ExtensionManager::extend(std::shared_ptr<Extension> extension, ExtensionOptions options) {
  run_->attach(std::move(extension), std::move(options));
}

void ExtensionManager::extend(std::function<void(Context&)> function, ExtensionOptions options) {
  run_->attach(std::make_shared<Function>(std::move(function)), std::move(options));
}

void ExtensionManager::extend(std::shared_ptr<Reporter> reporter) { run_->attach(std::move(reporter)); }
void ExtensionManager::distribute(std::shared_ptr<Communicator> ranks) { run_->distribute(std::move(ranks)); }
void ExtensionManager::start() { run_->start(); }
bool ExtensionManager::running() { return run_->running(); }
void ExtensionManager::step(const std::function<void(Context&)>& body) { run_->step(body); }
void ExtensionManager::finish() { run_->finish(); }
const Progress& ExtensionManager::progress() const { return run_->context().progress(); }
bool ExtensionManager::stop_requested() const { return run_->context().stop_requested(); }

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
