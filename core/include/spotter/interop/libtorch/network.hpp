#pragma once

#include <torch/csrc/jit/api/module.h>
#include <torch/nn/module.h>

#include <concepts>
#include <memory>
#include <string>
#include <unordered_set>
#include <variant>
#include <vector>

namespace spotter::detail::interop {

struct NetworkAccess;

struct NamedTensor {
  enum class Kind : std::uint8_t { parameter, buffer, outside_module };

  std::string name;
  at::Tensor tensor;
  Kind kind;
  bool in_optimizer = false;
};

}  // namespace spotter::detail::interop

namespace spotter::libtorch {

/// A `torch::nn` module or a TorchScript one. It shares a holder, a `shared_ptr` or a TorchScript module, and borrows a
/// plain object, which must then outlive it.
class Network {
 public:
  /// Shares the module, and keeps it alive.
  template <std::derived_from<torch::nn::Module> M>
  Network(std::shared_ptr<M> module) : module_{Eager{std::move(module)}} {}
  /// Shares the module of a holder such as `torch::nn::Sequential`.
  template <class M>
  Network(const torch::nn::ModuleHolder<M>& holder) : Network{holder.ptr()} {}
  /// Borrows the module, which must outlive this object.
  Network(torch::nn::Module& module) : module_{Eager{Eager{}, &module}} {}
  /// Shares a TorchScript module.
  Network(const torch::jit::Module& module) : module_{module} {}

 private:
  friend struct detail::interop::NetworkAccess;
  using NamedTensor = detail::interop::NamedTensor;
  using Eager = std::shared_ptr<torch::nn::Module>;

  /// Parameters and then buffers, by LibTorch's names. A tensor that modules share comes once, under its first name.
  [[nodiscard]] std::vector<NamedTensor> tensors() const {
    std::vector<NamedTensor> all;
    std::unordered_set<const void*> seen;
    const auto add = [&](const std::string& name, const at::Tensor& tensor, bool is_buffer) {
      if (tensor.defined() && seen.insert(tensor.unsafeGetTensorImpl()).second)
        all.push_back({name, tensor, is_buffer ? NamedTensor::Kind::buffer : NamedTensor::Kind::parameter});
    };
    if (const auto* const eager = std::get_if<Eager>(&module_)) {
      for (const auto& item : (*eager)->named_parameters()) add(item.key(), item.value(), false);
      for (const auto& item : (*eager)->named_buffers()) add(item.key(), item.value(), true);
    } else {
      const auto& script = std::get<torch::jit::Module>(module_);
      for (const auto& item : script.named_parameters()) add(item.name, item.value, false);
      for (const auto& item : script.named_buffers()) add(item.name, item.value, true);
    }
    return all;
  }

  /// Puts every module in eval mode until the result is destroyed, which gives each the mode that it had.
  [[nodiscard]] std::shared_ptr<void> evaluating() const {
    std::vector<std::function<void()>> restorers;
    // train() also sets the children, so parents come first.
    const auto remember = [&](auto module, auto access) {
      const bool was = access(module).is_training();
      restorers.emplace_back([module = std::move(module), access, was]() mutable { access(module).train(was); });
    };
    if (const auto* const eager = std::get_if<Eager>(&module_)) {
      const auto pointee = [](const Eager& module) -> torch::nn::Module& { return *module; };
      remember(*eager, pointee);
      for (const Eager& module : (*eager)->modules(false)) remember(module, pointee);
      (*eager)->eval();
    } else {
      torch::jit::Module script = std::get<torch::jit::Module>(module_);
      const auto itself = [](torch::jit::Module& module) -> torch::jit::Module& { return module; };
      for (const torch::jit::Module& module : script.modules()) remember(module, itself);
      script.eval();
    }
    return {nullptr, [restorers](void*) {
              for (const auto& restore : restorers) restore();
            }};
  }

  std::variant<Eager, torch::jit::Module> module_;
};

}  // namespace spotter::libtorch

struct spotter::detail::interop::NetworkAccess {
  static auto tensors(const libtorch::Network& network) { return network.tensors(); }
  static auto evaluating(const libtorch::Network& network) { return network.evaluating(); }
};
