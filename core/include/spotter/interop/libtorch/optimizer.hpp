#pragma once

#include <torch/optim.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/notice.hpp>
#include <spotter/training/model.hpp>
#include <vector>

namespace spotter::detail::interop {

/// Calls `function` with the options as their own type, and returns true, if they are one of LibTorch's.
template <class Function>
bool visit_options(torch::optim::OptimizerOptions& options, Function function) {
  using namespace torch::optim;
  const auto as = [&]<class Options>(Options* typed) { return typed != nullptr && (function(*typed), true); };
  return as(dynamic_cast<SGDOptions*>(&options)) || as(dynamic_cast<AdamOptions*>(&options)) ||
         as(dynamic_cast<AdamWOptions*>(&options)) || as(dynamic_cast<AdagradOptions*>(&options)) ||
         as(dynamic_cast<RMSpropOptions*>(&options)) || as(dynamic_cast<LBFGSOptions*>(&options));
}

/// What one of LibTorch's optimizers keeps for a parameter, by its name in Python. Some may be undefined.
inline std::vector<std::pair<std::string, at::Tensor>> tensors_of(const torch::optim::OptimizerParamState& state) {
  using namespace torch::optim;
  const auto of_adam = [](const auto& adam) -> std::vector<std::pair<std::string, at::Tensor>> {
    return {{"exp_avg", adam.exp_avg()}, {"exp_avg_sq", adam.exp_avg_sq()}, {"max_exp_avg_sq", adam.max_exp_avg_sq()}};
  };
  if (const auto* adam = dynamic_cast<const AdamParamState*>(&state)) return of_adam(*adam);
  if (const auto* adam = dynamic_cast<const AdamWParamState*>(&state)) return of_adam(*adam);
  if (const auto* sgd = dynamic_cast<const SGDParamState*>(&state))
    return {{"momentum_buffer", sgd->momentum_buffer()}};
  if (const auto* adagrad = dynamic_cast<const AdagradParamState*>(&state)) return {{"sum", adagrad->sum()}};
  if (const auto* rms = dynamic_cast<const RMSpropParamState*>(&state))
    return {
        {"square_avg", rms->square_avg()}, {"momentum_buffer", rms->momentum_buffer()}, {"grad_avg", rms->grad_avg()}};
  return {};
}

struct GroupOption {
  double value;
  std::function<void(double)> set;
};
using GroupOptions = std::map<std::string, GroupOption, std::less<>>;

/// Those of "lr", "weight_decay" and "momentum" that the group has.
inline GroupOptions options_of(torch::optim::OptimizerParamGroup& group) {
  GroupOptions all;
  if (!group.has_options()) return all;
  torch::optim::OptimizerOptions& options = group.options();
  try {
    all["lr"] = {options.get_lr(), [&options](double value) { options.set_lr(value); }};
  } catch (const c10::Error&) {
    all.clear();  // The user's own options need not override get_lr().
  }
  visit_options(options, [&](auto& typed) {
    if constexpr (requires { typed.weight_decay(); })
      all["weight_decay"] = {typed.weight_decay(), [&typed](double value) { typed.weight_decay(value); }};
    if constexpr (requires { typed.momentum(); })
      all["momentum"] = {typed.momentum(), [&typed](double value) { typed.momentum(value); }};
  });
  return all;
}

/// One value for each hyperparameter of an optimizer with several groups. It is that of the leading group, the first
/// in which it is not 0. Every group keeps the ratio to it that it had when the value was first set.
class GroupHyperparameters {
 public:
  /// The ratio of a group that has not been set yet.
  static constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

  explicit GroupHyperparameters(torch::optim::Optimizer& optimizer) : optimizer_{&optimizer} {}

  [[nodiscard]] Hyperparameters get() const {
    Hyperparameters all;
    const std::vector<GroupOptions> options = all_options();
    for (const GroupOptions& group : options) {
      for (const auto& [name, option] : group) {
        if (!all.contains(name)) all[name] = leading_value(name, options);
      }
    }
    return all;
  }

  void set(const std::string& name, double value) {
    const std::vector<GroupOptions> options = all_options();
    if (std::none_of(options.begin(), options.end(), [&](const GroupOptions& group) { return group.contains(name); }))
      throw ArgumentError{"The LibTorch optimizer has no hyperparameter \"" + name + "\"."};
    const double leading = leading_value(name, options);
    std::vector<double> ratios = known_ratios(name);
    const bool was_set = std::any_of(ratios.begin(), ratios.end(), [](double ratio) { return !std::isnan(ratio); });
    for (std::size_t group = 0; group < options.size(); ++group) {
      const auto option = options[group].find(name);
      if (option == options[group].end()) continue;
      // A group that was at 0 and no longer is has been thawed.
      if (std::isnan(ratios[group]) || (ratios[group] == 0 && option->second.value != 0)) {
        ratios[group] = leading != 0 ? option->second.value / leading : 1;
        if (was_set && ratios[group] > 1 && value > leading) {
          notice("Group " + std::to_string(group) + " of the LibTorch optimizer joined while \"" + name +
                 "\" is rising, and will stay " + std::to_string(ratios[group]) +
                 " times as high as the others. Give it their current value if it is to equal them.");
        }
      }
      option->second.set(value * ratios[group]);
    }
    set_ratios(name, ratios);
  }

  /// One for each group. Even before the value is first set, a 1 marks the leading group.
  [[nodiscard]] std::vector<double> ratios(const std::string& name) const {
    std::vector<double> all = known_ratios(name);
    double& of_leader = all[leader(name, all_options(), all)];
    if (!(std::abs(of_leader) > 0)) of_leader = 1;
    return all;
  }

  void set_ratios(const std::string& name, const std::vector<double>& ratios) {
    auto& by_member = ratios_[name];
    by_member.clear();
    for (std::size_t group = 0; group < ratios.size(); ++group) {
      const std::vector<at::Tensor>& members = optimizer_->param_groups()[group].params();
      const at::Tensor first = members.empty() ? at::Tensor{} : members.front();
      by_member[first.unsafeGetTensorImpl()] = {first, ratios[group]};
    }
  }

 private:
  [[nodiscard]] std::vector<GroupOptions> all_options() const {
    std::vector<GroupOptions> all;
    for (auto& group : optimizer_->param_groups()) all.push_back(options_of(group));
    return all;
  }

  [[nodiscard]] std::vector<double> known_ratios(const std::string& name) const {
    const auto& groups = optimizer_->param_groups();
    std::vector<double> all(groups.size(), unknown);
    const auto by_member = ratios_.find(name);
    for (std::size_t group = 0; by_member != ratios_.end() && group < groups.size(); ++group) {
      const auto is_known = [&](const at::Tensor& member) {
        const auto found = by_member->second.find(member.unsafeGetTensorImpl());
        if (found != by_member->second.end()) all[group] = found->second.second;
        return !std::isnan(all[group]);
      };
      const std::vector<at::Tensor>& members = groups[group].params();
      static_cast<void>(members.empty() ? is_known({}) : std::any_of(members.begin(), members.end(), is_known));
    }
    return all;
  }

  /// Some group has the hyperparameter. If the one that led has gone, any other with a known ratio stands in.
  static std::size_t leader(const std::string& name, const std::vector<GroupOptions>& options,
                            const std::vector<double>& ratios) {
    const auto claim = [&](std::size_t group) {
      if (!options[group].contains(name)) return 0;
      return ratios[group] == 1 ? 4 : std::abs(ratios[group]) > 0 ? 3 : options[group].at(name).value != 0 ? 2 : 1;
    };
    std::size_t best = 0;
    for (std::size_t group = 1; group < options.size(); ++group) best = claim(group) > claim(best) ? group : best;
    return best;
  }

  [[nodiscard]] double leading_value(const std::string& name, const std::vector<GroupOptions>& options) const {
    const std::vector<double> ratios = known_ratios(name);
    const std::size_t group = leader(name, options, ratios);
    return options[group].at(name).value / (std::abs(ratios[group]) > 0 ? ratios[group] : 1);
  }

  torch::optim::Optimizer* optimizer_;
  /// Groups may move, so each is known by its first tensor, which is held so that no other can take its address.
  std::map<std::string, std::map<const void*, std::pair<at::Tensor, double>>> ratios_;
};

}  // namespace spotter::detail::interop
