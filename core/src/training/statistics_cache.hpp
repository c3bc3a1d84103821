#pragma once

#include <algorithm>
#include <array>
#include <spotter/statistics/engine.hpp>
#include <spotter/training/context.hpp>

namespace spotter::detail::training {

/// Computes statistics of the model's parameters, and lets calls with equal options share one result.
class StatisticsCache {
 public:
  /// A collective call. `version` changes whenever the tensors can have, and is absent if they may have just now.
  Statistics shared(const Model& model, Communicator& ranks, Attribute attribute, const StatisticsOptions& options,
                    std::optional<std::uint64_t> version) {
    if (!version || version != version_) results_.clear();
    version_ = version;
    const auto known = std::ranges::find_if(
        results_, [&](const Result& result) { return result.attribute == attribute && result.options == options; });
    // The ranks may have different extensions, and must still all compute or all not.
    if (!ranks.reduce(known == results_.end(), Reduction::max)) return known->statistics;
    if (known != results_.end()) results_.erase(known);
    return results_.emplace_back(Result{attribute, options, compute(model, ranks, attribute, options)}).statistics;
  }

  Statistics compute(const Model& model, Communicator& ranks, Attribute attribute, const StatisticsOptions& options) {
    std::vector<RankTensor> tensors;
    Axis axis{.name = "parameter"};
    for (Parameter& parameter : model.parameters()) {
      if (attribute == Attribute::grad && !parameter.grad) continue;
      tensors.push_back({std::move(attribute == Attribute::grad ? *parameter.grad : parameter.data), parameter.sharded,
                         std::nullopt, parameter.placement});
      axis.labels.push_back(std::move(parameter.name));
    }

    // Reporters tell by its address that an axis is unchanged.
    const auto same = std::ranges::find_if(axes_, [&](const auto& known) { return known && *known == axis; });
    auto& labels = axes_.at(static_cast<std::size_t>(attribute));
    labels = same != axes_.end() ? *same : std::make_shared<const Axis>(std::move(axis));
    return engine_.compute(ranks, tensors, options).with_axis(labels);
  }

 private:
  struct Result {
    Attribute attribute;
    StatisticsOptions options;
    Statistics statistics;
  };

  StatisticsEngine engine_;
  std::vector<Result> results_;
  std::optional<std::uint64_t> version_;
  /// The names of the parameters that last had data, and of those that last had a gradient.
  std::array<std::shared_ptr<const Axis>, 2> axes_;
};

}  // namespace spotter::detail::training
