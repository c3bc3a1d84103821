#pragma once

#include <spotter/nn/weight.hpp>

namespace spotter::detail::nn {

/// Lets a layer compute straight into a weight's gradient, which is present from then on. The weight is not frozen.
class GradientTarget {
 public:
  explicit GradientTarget(const spotter::nn::Weight& weight);

  [[nodiscard]] float* values() const { return values_; }

  /// Whether there is a gradient to add to. If not, the memory holds anything.
  [[nodiscard]] bool accumulate() const { return accumulate_; }

 private:
  float* values_;
  bool accumulate_;
};

}  // namespace spotter::detail::nn
