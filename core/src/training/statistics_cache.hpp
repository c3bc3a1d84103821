#pragma once

#include <algorithm>
#include <array>
#include <spotter/statistics/engine.hpp>
#include <spotter/training/context.hpp>

namespace spotter::detail::training {

/// Computes statistics of the model's parameters. Calls with equal options can share one result until clear().
class StatisticsCache {
 public:
  /// Call it whenever the tensors can have changed.
  void clear() { results_.clear(); }

  Statistics shared(const Model& model, Communicator& ranks, Attribute attribute, const StatisticsOptions& options) {
    for (const Result& result : results_) {
      if (result.attribute == attribute && result.options == options) return result.statistics;
    }
    return results_.emplace_back(Result{attribute, options, compute(model, ranks, attribute, options)}).statistics;
  }

  Statistics compute(const Model& model, Communicator& ranks, Attribute attribute, const StatisticsOptions& options) {
    std::vector<RankTensor> tensors;
    Axis axis{.name = "parameter"};
    for (Parameter& parameter : model.parameters()) {
      if (attribute == Attribute::grad && !parameter.grad) continue;
      tensors.push_back(
          {std::move(attribute == Attribute::grad ? *parameter.grad : parameter.data), parameter.sharded});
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
  /// The names of the parameters that last had data, and of those that last had a gradient.
  std::array<std::shared_ptr<const Axis>, 2> axes_;
};

}  // namespace spotter::detail::training
