#pragma once

#include <torch/optim.h>
#include <torch/serialize/archive.h>

#include <optional>
#include <spotter/runtime/error.hpp>
#include <spotter/training/model.hpp>
#include <vector>

namespace spotter::libtorch::detail {

/// The hyperparameters and the state of a `torch::optim` optimizer.
class OptimizerAccess {
 public:
  explicit OptimizerAccess(torch::optim::Optimizer& optimizer) : optimizer_{&optimizer} {}

  [[nodiscard]] torch::optim::Optimizer& get() const { return *optimizer_; }

  /// Those of the first parameter group.
  [[nodiscard]] Hyperparameters hyperparameters() const {
    Hyperparameters all;
    if (optimizer_->param_groups().empty()) return all;
    for (const auto& [name, number] : numbers_of(optimizer_->param_groups().front())) all.emplace(name, number.value);
    return all;
  }

  /// The other groups keep the ratio to the first that they had when they were first seen.
  void set_hyperparameter(std::string_view name, double value) {
    if (!hyperparameters().contains(name)) {
      throw ArgumentError{"The LibTorch optimizer has no hyperparameter \"" + std::string{name} + "\"."};
    }
    auto& groups = optimizer_->param_groups();
    std::vector<double>& ratios = ratios_[std::string{name}];
    const double first = numbers_of(groups.front()).find(name)->second.value;
    for (std::size_t index = 0; index < groups.size(); ++index) {
      const Number number = numbers_of(groups[index]).find(name)->second;
      if (index == ratios.size()) ratios.push_back(first != 0 ? number.value / first : 1);
      number.set(value * ratios[index]);
    }
  }

  /// The state is LibTorch's own archive, under the optimizer's type, so that another type finds it missing.
  /// It is loaded onto `device`, or without one, where it was saved.
  void serialize(const Serializer& all, std::optional<at::Device> device) {
    const Serializer fields = all.child(c10::demangle(typeid(*optimizer_).name()));
    std::vector<std::uint8_t> bytes;
    if (fields.saving()) {
      torch::serialize::OutputArchive archive;
      optimizer_->save(archive);
      archive.save_to([&](const void* data, std::size_t size) {
        bytes.insert(bytes.end(), static_cast<const std::uint8_t*>(data),
                     static_cast<const std::uint8_t*>(data) + size);
        return size;
      });
    }
    fields("archive", bytes);
    if (fields.loading()) {
      torch::serialize::InputArchive archive;
      archive.load_from(reinterpret_cast<const char*>(bytes.data()), bytes.size(), device);
      optimizer_->state().clear();
      optimizer_->load(archive);
    }

    // The archive does not bring back the groups' options in every version of LibTorch.
    for (std::size_t index = 0; index < optimizer_->param_groups().size(); ++index) {
      for (auto& [name, number] : numbers_of(optimizer_->param_groups()[index])) {
        fields.child("groups").child(std::to_string(index))(name, number.value);
        if (fields.loading()) number.set(number.value);
      }
    }
    for (const auto& entry : hyperparameters()) fields.child("ratios")(entry.first, ratios_[entry.first]);
  }

 private:
  struct Number {
    double value;
    std::function<void(double)> set;
  };
  using Numbers = std::map<std::string, Number, std::less<>>;

  template <class Options>
  static void add_numbers(torch::optim::OptimizerOptions& base, Numbers& numbers) {
    auto* const options = dynamic_cast<Options*>(&base);
    if (options == nullptr) return;
    numbers["weight_decay"] = {options->weight_decay(), [options](double value) { options->weight_decay(value); }};
    if constexpr (requires { options->momentum(); }) {
      numbers["momentum"] = {options->momentum(), [options](double value) { options->momentum(value); }};
    }
  }

  static Numbers numbers_of(torch::optim::OptimizerParamGroup& group) {
    torch::optim::OptimizerOptions& options = group.options();
    Numbers numbers{{"lr", {options.get_lr(), [&options](double value) { options.set_lr(value); }}}};
    add_numbers<torch::optim::SGDOptions>(options, numbers);
    add_numbers<torch::optim::AdamOptions>(options, numbers);
    add_numbers<torch::optim::AdamWOptions>(options, numbers);
    add_numbers<torch::optim::AdagradOptions>(options, numbers);
    add_numbers<torch::optim::RMSpropOptions>(options, numbers);
    return numbers;
  }

  torch::optim::Optimizer* optimizer_;
  std::map<std::string, std::vector<double>> ratios_;
};

}  // namespace spotter::libtorch::detail
