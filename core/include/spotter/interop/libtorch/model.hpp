#pragma once

#include <ATen/Context.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>
#include <spotter/interop/libtorch/network.hpp>
#include <spotter/interop/libtorch/optimizer.hpp>
#include <spotter/interop/libtorch/tensors.hpp>
#include <spotter/training/context.hpp>
#include <spotter/training/evaluation.hpp>

namespace spotter::libtorch {

struct ModelOptions {
  /// Also watch the buffers, such as batch normalisation's running means. Snapshots hold them in any case.
  bool buffers = true;
  /// Names whatever else a resume needs, such as the position in the data.
  std::function<void(const Serializer&)> serialize{};
};

/// Takes a batch, calls `context.count_examples`, and returns the loss. It may report other values.
using LossFunction = std::function<at::Tensor(Context& context)>;

namespace detail {

template <class Base>
class Adapter : public Base {
 public:
  Adapter(Network network, torch::optim::Optimizer* optimizer, ModelOptions options)
      : network_{std::move(network)}, options_{std::move(options)} {
    if (optimizer != nullptr) optimizer_.emplace(*optimizer);
  }

  [[nodiscard]] std::vector<Parameter> parameters() const override {
    std::vector<Parameter> all;
    for (const auto& [name, tensor, is_buffer] : detail::NetworkAccess::tensors(network_)) {
      if (is_buffer && !options_.buffers) continue;
      Parameter& parameter = all.emplace_back(Parameter{name, view(tensor)});
      parameter.trained = !is_buffer && tensor.requires_grad();
      if (parameter.trained && tensor.grad().defined()) parameter.grad = view(tensor.grad());
    }
    return all;
  }

  [[nodiscard]] Stream stream() const override { return current_stream(devices().front()); }

  [[nodiscard]] Hyperparameters hyperparameters() const override {
    return optimizer_ ? optimizer_->hyperparameters() : Hyperparameters{};
  }

  void set_hyperparameter(std::string_view name, double value) override {
    optimizer_ ? optimizer_->set_hyperparameter(name, value) : Base::set_hyperparameter(name, value);
  }

  void serialize(const Serializer& fields) override {
    for (const auto& named : detail::NetworkAccess::tensors(network_)) {
      if (named.tensor.layout() != at::kStrided) {
        throw ArgumentError{"Saving \"" + named.name + "\": a snapshot cannot hold a sparse parameter or buffer."};
      }
      fields.child("module")(named.name, view(named.tensor));
    }
    const std::vector<at::Device> used = devices();
    if (optimizer_)
      optimizer_->serialize(fields.child("optimizer"), used.size() == 1 ? std::optional{used.front()} : std::nullopt);

    const Serializer random = fields.child("random");
    serialize_generator(random, "cpu", at::kCPU);
    int gpus = 0;
    for (const at::Device& device : used) {
      if (!device.is_cuda()) continue;
      const std::string name = "cuda_" + std::to_string(gpus++);
      // A run that was saved on fewer GPUs has no such state.
      if (random.saving() || random.contains(name)) serialize_generator(random, name, device);
    }

    const Serializer others = fields.child("other");
    if (options_.serialize) options_.serialize(others);
  }

 protected:
  [[nodiscard]] torch::optim::Optimizer& optimizer() const { return optimizer_.value().get(); }

 private:
  /// In the order of the tensors. There is at least one.
  [[nodiscard]] std::vector<at::Device> devices() const {
    std::vector<at::Device> all;
    for (const auto& named : detail::NetworkAccess::tensors(network_)) {
      if (std::find(all.begin(), all.end(), named.tensor.device()) == all.end()) all.push_back(named.tensor.device());
    }
    if (all.empty()) all.emplace_back(at::kCPU);
    return all;
  }

  static void serialize_generator(const Serializer& fields, std::string_view name, const at::Device& device) {
    at::Generator generator = at::globalContext().defaultGenerator(device);
    const std::lock_guard lock{generator.mutex()};
    const at::Tensor state = generator.get_state();
    fields(name, view(state));
    if (fields.loading()) generator.set_state(state);
  }

  Network network_;
  std::optional<OptimizerAccess> optimizer_;
  ModelOptions options_;
};

class Stepper final : public Adapter<Updater> {
 public:
  Stepper(Network network, torch::optim::Optimizer& optimizer, std::int64_t epoch_size, LossFunction loss,
          ModelOptions options)
      : Adapter{std::move(network), &optimizer, std::move(options)}, epoch_size_{epoch_size}, loss_{std::move(loss)} {}

  [[nodiscard]] std::int64_t epoch_size() const override { return epoch_size_; }

  void update(Context& context) override {
    optimizer().zero_grad();
    const at::Tensor loss = loss_(context);
    const auto examples = static_cast<double>(context.progress().examples - context.previous().examples);
    context.report("loss", view(loss), {.weight = examples});
    loss.backward();
    if (context.before_update()) optimizer().step();
  }

 private:
  std::int64_t epoch_size_;
  LossFunction loss_;
};

}  // namespace detail

/// A module as a Model, for an ExtensionManager. Its tensors are looked up afresh each time, so gradients may be
/// undefined or replaced. Snapshots hold the tensors and LibTorch's default random generators.
inline std::shared_ptr<Model> parameters(Network module, ModelOptions options = {}) {
  return std::make_shared<detail::Adapter<Model>>(std::move(module), nullptr, std::move(options));
}

/// The same with an optimizer, which must outlive the result. Snapshots hold its state too, and shifts can set its
/// "lr", "weight_decay" and "momentum". Those are the first group's; other groups keep their ratio to it.
inline std::shared_ptr<Model> parameters(Network module, torch::optim::Optimizer& optimizer,
                                         ModelOptions options = {}) {
  return std::make_shared<detail::Adapter<Model>>(std::move(module), &optimizer, std::move(options));
}

/// The same for a Trainer. Each step clears the gradients, reports the loss as "main/loss", runs its backward pass and
/// then the optimizer. `epoch_size` is in examples, and 0 for a run without epochs.
inline std::shared_ptr<Updater> updater(Network module, torch::optim::Optimizer& optimizer, std::int64_t epoch_size,
                                        LossFunction loss, ModelOptions options = {}) {
  if (!loss) throw ArgumentError{"libtorch::updater: the loss function is empty."};
  return std::make_shared<detail::Stepper>(std::move(module), optimizer, epoch_size, std::move(loss),
                                           std::move(options));
}

/// For an Evaluator: runs `pass` in eval mode and without gradients, and then gives each module its mode back.
inline Evaluation evaluation(Network module, Evaluation pass) {
  if (!pass) throw ArgumentError{"libtorch::evaluation: the pass is an empty function."};
  return [module = std::move(module), pass = std::move(pass)](const BatchSink& sink) {
    const std::shared_ptr<void> mode = detail::NetworkAccess::evaluating(module);
    const at::NoGradGuard no_gradients;
    pass(sink);
  };
}

}  // namespace spotter::libtorch
