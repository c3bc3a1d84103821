#pragma once

#include <torch/optim/optimizer.h>

#include <algorithm>
#include <map>
#include <spotter/interop/libtorch/network.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/text.hpp>
#include <unordered_map>

namespace spotter::detail::interop {

/// Finds and names the tensors of a model: the module's, those that the user has named, and the rest of the
/// optimizer's.
class NamedTensors {
 public:
  using Given = std::vector<std::pair<std::string, at::Tensor>>;

  NamedTensors(libtorch::Network network, Given given, const torch::optim::Optimizer* optimizer)
      : network_{std::move(network)}, given_{std::move(given)}, optimizer_{optimizer} {}

  /// Each tensor once, under its first name.
  [[nodiscard]] std::vector<NamedTensor> all() const {
    std::vector<NamedTensor> tensors = NetworkAccess::tensors(network_);
    std::unordered_map<const void*, std::size_t> places;
    for (const NamedTensor& named : tensors) places.emplace(named.tensor.unsafeGetTensorImpl(), places.size());
    const auto place_of = [&](const at::Tensor& tensor, const std::string& name) {
      const auto [place, is_new] = places.emplace(tensor.unsafeGetTensorImpl(), places.size());
      if (is_new) tensors.push_back({name, tensor, NamedTensor::Kind::outside_module});
      return place->second;
    };
    for (const auto& [name, tensor] : given_) {
      if (places.contains(tensor.unsafeGetTensorImpl())) continue;
      if (!tensor.defined() || name.empty() || has_name(tensors, name))
        throw ArgumentError{"ModelOptions::tensors: " + in_quotes(name) +
                            " needs a defined tensor, and a name of its own."};
      place_of(tensor, name);
    }
    if (optimizer_ == nullptr) return tensors;

    const std::size_t named = tensors.size();
    for (const auto& group : optimizer_->param_groups()) {
      for (const at::Tensor& member : group.params()) {
        if (member.defined()) tensors[place_of(member, {})].in_optimizer = true;
      }
    }
    number_from(named, tensors);
    return tensors;
  }

  /// Whether two tensors that have only a number could be taken for each other.
  [[nodiscard]] bool has_lookalikes() const {
    for (auto one = numbered_.begin(); one != numbered_.end(); ++one) {
      const auto is_alike = [&](const auto& other) { return other.second.first.sizes() == one->second.first.sizes(); };
      if (std::any_of(numbered_.begin(), one, is_alike)) return true;
    }
    return false;
  }

 private:
  static bool has_name(const std::vector<NamedTensor>& tensors, const std::string& name) {
    return std::any_of(tensors.begin(), tensors.end(), [&](const NamedTensor& named) { return named.name == name; });
  }

  /// A tensor keeps its number while the optimizer holds it, wherever it moves. A new one gets the lowest that is free.
  void number_from(std::size_t first, std::vector<NamedTensor>& tensors) const {
    const auto earlier = std::exchange(numbered_, {});
    for (std::size_t index = first; index < tensors.size(); ++index) {
      const auto found = earlier.find(tensors[index].tensor.unsafeGetTensorImpl());
      if (found != earlier.end()) tensors[index].name = found->second.second;
    }
    for (std::size_t index = first, number = 0; index < tensors.size(); ++index) {
      NamedTensor& named = tensors[index];
      while (named.name.empty()) {
        const std::string name = "optimizer." + std::to_string(number++);
        if (!has_name(tensors, name)) named.name = name;
      }
      numbered_[named.tensor.unsafeGetTensorImpl()] = {named.tensor, named.name};
    }
  }

  libtorch::Network network_;
  Given given_;
  const torch::optim::Optimizer* optimizer_;
  /// The tensor is held so that no other can take its address.
  mutable std::map<const void*, std::pair<at::Tensor, std::string>> numbered_;
};

}  // namespace spotter::detail::interop
