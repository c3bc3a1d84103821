#pragma once

#include <ATen/Context.h>
#include <ATen/ops/view_as_complex.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>
#include <spotter/interop/libtorch/named_tensors.hpp>
#include <spotter/interop/libtorch/optimizer_state.hpp>
#include <spotter/interop/libtorch/tensors.hpp>
#include <spotter/training/context.hpp>
#include <spotter/training/evaluation.hpp>

namespace spotter::libtorch {

/// What a LibTorch model shows and saves besides the module's parameters.
struct ModelOptions {
  /// Also watch the buffers, such as batch normalisation's running means. Snapshots hold them in any case.
  bool buffers = true;
  /// Names whatever else a resume needs, such as the position in the data.
  std::function<void(const Serializer&)> serialize{};
  /// Tensors outside the module to watch, save and average too, by name. Any other that the optimizer holds is called
  /// "optimizer.0", "optimizer.1" and so on, and across a resume is known only by its order.
  std::vector<std::pair<std::string, at::Tensor>> tensors{};
};

/// Takes a batch, calls `context.count_examples`, and returns the loss. It may report other values.
using LossFunction = std::function<at::Tensor(Context& context)>;

}  // namespace spotter::libtorch

namespace spotter::detail::interop {

using libtorch::LossFunction;
using libtorch::ModelOptions;
using libtorch::Network;
using libtorch::view;

/// Gives a tensor the values of the copy that view() made of it.
inline void write_back(const at::Tensor& tensor, const TensorView& copy) try {
  if (!is_viewed_by_copy(tensor)) return;
  const at::NoGradGuard no_gradients;
  at::Tensor values = libtorch::tensor(copy);
  values = tensor.is_complex() ? at::view_as_complex(values) : values.to(tensor.scalar_type());
  if (tensor.layout() == at::kStrided) {
    tensor.copy_(values);
  } else {
    tensor.set_data(tensor.is_sparse() ? values.to_sparse(tensor.sparse_dim()) : values.to_sparse(tensor.layout()));
  }
} catch (const c10::Error& error) {
  rethrow_as_own("Writing to a sparse or conjugated tensor", error);
}

template <class Base>
class Adapter : public Base {
 public:
  Adapter(Network network, torch::optim::Optimizer* optimizer, ModelOptions options)
      : tensors_{std::move(network), std::move(options.tensors), optimizer},
        optimizer_{optimizer},
        options_{std::move(options)} {
    if (optimizer != nullptr) hyperparameters_.emplace(*optimizer);
#ifdef SPOTTER_LIBTORCH_HAS_CUDA
    if (DeviceAllocator own = set_device_allocator(libtorch::allocate)) set_device_allocator(std::move(own));
#endif
  }

  [[nodiscard]] std::vector<Parameter> parameters() const override {
    expect_nothing_added_twice();
    std::vector<Parameter> all;
    for (const NamedTensor& named : tensors_.all()) {
      const at::Tensor& tensor = named.tensor;
      const bool is_buffer = named.kind == NamedTensor::Kind::buffer && !named.in_optimizer;
      if (is_buffer && !options_.buffers) continue;
      Parameter& parameter = all.emplace_back(Parameter{named.name, view(tensor)});
      const at::Tensor grad = is_buffer ? at::Tensor{} : tensor.grad();
      // An optimizer steps whatever has a gradient, such as a master copy that the program gives one.
      const bool is_stepped = named.in_optimizer && (grad.defined() || named.kind == NamedTensor::Kind::outside_module);
      parameter.trained = !is_buffer && (tensor.requires_grad() || is_stepped);
      if (parameter.trained && grad.defined()) parameter.grad = view(grad);
      if (is_viewed_by_copy(tensor) || (parameter.grad && is_viewed_by_copy(grad))) {
        parameter.write_back = [tensor, grad, data = parameter.data, grad_copy = parameter.grad] {
          write_back(tensor, data);
          if (grad_copy) write_back(grad, *grad_copy);
        };
      }
    }
    return all;
  }

  [[nodiscard]] std::vector<StateTensor> optimizer_state() const override {
    if (optimizer_ == nullptr) return {};
    std::vector<StateTensor> all;
    for (const NamedTensor& named : tensors_.all()) {
      const auto state = optimizer_->state().find(named.tensor.unsafeGetTensorImpl());
      if (state == optimizer_->state().end() || !state->second) continue;
      for (const auto& [name, tensor] : tensors_of(*state->second)) {
        if (tensor.defined()) all.push_back({named.name, name, view(tensor)});
      }
    }
    return all;
  }

  [[nodiscard]] Stream stream() const override { return libtorch::current_stream(devices_of(tensors_.all()).front()); }

  [[nodiscard]] Hyperparameters hyperparameters() const override {
    return hyperparameters_ ? hyperparameters_->get() : Hyperparameters{};
  }

  void set_hyperparameter(std::string_view name, double value) override try {
    hyperparameters_ ? hyperparameters_->set(std::string{name}, value) : Base::set_hyperparameter(name, value);
  } catch (const c10::Error& error) {
    rethrow_as_own("Setting " + in_quotes(name), error);
  }

  void serialize(const Serializer& fields) override {
    try {
      const std::vector<NamedTensor> tensors = tensors_.all();
      const std::vector<at::Device> devices = devices_of(tensors);
      serialize_optimizer(fields.child("optimizer"), tensors, devices);
      serialize_tensors(fields, tensors);
      serialize_generators(fields.child("random"), devices);
    } catch (const c10::Error& error) {
      rethrow_as_own(fields.saving() ? "Saving the model" : "Restoring the model", error);
    }
    if (options_.serialize) options_.serialize(fields.child("other"));
  }

 protected:
  [[nodiscard]] torch::optim::Optimizer& optimizer() const { return *optimizer_; }

 private:
  /// In the order of the tensors. There is at least one.
  static std::vector<at::Device> devices_of(const std::vector<NamedTensor>& tensors) {
    std::vector<at::Device> all;
    for (const NamedTensor& named : tensors) {
      if (std::find(all.begin(), all.end(), named.tensor.device()) == all.end()) all.push_back(named.tensor.device());
    }
    if (all.empty()) all.emplace_back(at::kCPU);
    return all;
  }

  void serialize_tensors(const Serializer& fields, const std::vector<NamedTensor>& tensors) const {
    const bool has_outside = fields.saving() || training::peek(fields).contains("outside");
    std::string lacking;
    for (const NamedTensor& named : tensors) {
      const bool is_outside = named.kind == NamedTensor::Kind::outside_module;
      if (is_outside && !has_outside) {
        lacking += (lacking.empty() ? "" : ", ") + in_quotes(named.name);
        continue;
      }
      if (named.tensor.layout() != at::kStrided)
        throw ArgumentError{"Saving " + in_quotes(named.name) +
                            ": a snapshot cannot hold a sparse parameter or buffer."};
      const TensorView values = view(named.tensor);
      fields.child(is_outside ? "outside" : "module")(named.name, values);
      if (fields.loading()) write_back(named.tensor, values);
    }
    if (!fields.loading()) return;
    if (!lacking.empty())
      notice("The snapshot has no tensors from outside the module, and does not restore " + lacking + ".");
    if (has_outside && tensors_.has_lookalikes()) {
      notice(
          "The optimizer's tensors from outside the module are restored by their order, and some have one shape. "
          "Name them in ModelOptions::tensors.");
    }
  }

  void serialize_optimizer(const Serializer& fields, const std::vector<NamedTensor>& tensors,
                           const std::vector<at::Device>& devices) {
    if (optimizer_ == nullptr) return;
    if (fields.saving()) {
      expect_nothing_added_twice();
      return save_optimizer(fields, *optimizer_, *hyperparameters_, tensors);
    }
    SavedOptimizer saved{fields, *optimizer_, tensors, devices.size() == 1 ? std::optional{devices[0]} : std::nullopt};
    if (fields.loading()) added_by_resume_ = saved.restore(*hyperparameters_, tensors);
  }

  static void serialize_generators(const Serializer& fields, const std::vector<at::Device>& devices) {
    serialize_generator(fields, "cpu", at::kCPU);
    int gpus = 0;
    for (const at::Device& device : devices) {
      if (!device.is_cuda()) continue;
      const std::string name = "cuda_" + std::to_string(gpus++);
      // A run that was saved on fewer GPUs has no such state.
      if (fields.saving() || fields.contains(name)) serialize_generator(fields, name, device);
    }
  }

  static void serialize_generator(const Serializer& fields, std::string_view name, const at::Device& device) {
    at::Generator generator = at::globalContext().defaultGenerator(device);
    const std::lock_guard lock{generator.mutex()};
    const at::Tensor state = generator.get_state();
    fields(name, view(state));
    if (fields.saving()) return;
    // Only a generator can tell whether a state is valid, so a check tries it on a copy.
    training::peek(fields)(name, view(state));
    (fields.loading() ? generator : generator.clone()).set_state(state);
  }

  /// LibTorch itself refuses that only for a parameter that has a state, and would step any other twice.
  void expect_nothing_added_twice() const {
    if (added_by_resume_.empty()) return;
    const auto has_it = [&](const torch::optim::OptimizerParamGroup& group) {
      return std::any_of(group.params().begin(), group.params().end(),
                         [&](const at::Tensor& member) { return member.is_same(added_by_resume_[0]); });
    };
    if (std::count_if(optimizer_->param_groups().begin(), optimizer_->param_groups().end(), has_it) <= 1) return;
    throw ArgumentError{
        "The program has added a group that the resume had already given back to the optimizer, which "
        "would train it twice. Add a group only if the optimizer lacks it."};
  }

  NamedTensors tensors_;
  torch::optim::Optimizer* optimizer_;
  std::optional<GroupHyperparameters> hyperparameters_;
  std::vector<at::Tensor> added_by_resume_;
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

}  // namespace spotter::detail::interop

namespace spotter::libtorch {

/// A module as a Model, for an ExtensionManager. Its tensors are looked up afresh each time, so gradients may be
/// undefined or replaced. Snapshots hold the tensors and LibTorch's default random generators.
inline std::shared_ptr<Model> parameters(Network module, ModelOptions options = {}) {
  return std::make_shared<detail::interop::Adapter<Model>>(std::move(module), nullptr, std::move(options));
}

/// The same with an optimizer, which must outlive the result. Every tensor that it holds is a parameter. Snapshots hold
/// its groups and state too, and shifts can set its "lr", "weight_decay" and "momentum". Each is that of the first
/// group in which it is not 0; other groups keep their ratio to it.
inline std::shared_ptr<Model> parameters(Network module, torch::optim::Optimizer& optimizer,
                                         ModelOptions options = {}) {
  return std::make_shared<detail::interop::Adapter<Model>>(std::move(module), &optimizer, std::move(options));
}

/// The same for a Trainer. Each step clears the gradients, reports the loss as "main/loss", runs its backward pass and
/// then the optimizer. `epoch_size` is in examples, and 0 for a run without epochs.
inline std::shared_ptr<Updater> updater(Network module, torch::optim::Optimizer& optimizer, std::int64_t epoch_size,
                                        LossFunction loss, ModelOptions options = {}) {
  if (!loss) throw ArgumentError{"libtorch::updater: the loss function is empty."};
  return std::make_shared<detail::interop::Stepper>(std::move(module), optimizer, epoch_size, std::move(loss),
                                                    std::move(options));
}

/// For an Evaluator: runs `pass` in eval mode and without gradients, and then gives each module its mode back.
inline Evaluation evaluation(Network module, Evaluation pass) {
  if (!pass) throw ArgumentError{"libtorch::evaluation: the pass is an empty function."};
  return [module = std::move(module), pass = std::move(pass)](const BatchSink& sink) {
    const std::shared_ptr<void> mode = detail::interop::NetworkAccess::evaluating(module);
    const at::NoGradGuard no_gradients;
    pass(sink);
  };
}

}  // namespace spotter::libtorch
