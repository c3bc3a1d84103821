#pragma once

#include <optional>
#include <spotter/statistics/merge.hpp>
#include <spotter/training/tap.hpp>

#include "statistics_table.hpp"

namespace spotter::detail::extensions {

/// What has been measured of some taps of one name. Nothing here waits for a GPU.
class TapTotals {
 public:
  /// Of one tap. `units` is its result of measure_channels(), if that is needed.
  TapTotals(const Tap& tap, StatisticsRow statistics, const std::optional<Value>& units);

  void add(const TapTotals& later);

  [[nodiscard]] const std::vector<StatisticsRow>& rows() const { return rows_; }

  /// As measure_channels() gives them. Taps with different numbers of units have units of their own, one after another.
  [[nodiscard]] Value units() const;

  /// The share of Tanh and Sigmoid outputs near the ends of their range.
  [[nodiscard]] Value saturated() const;

 private:
  struct Units {
    Value measures;
    /// The values of each unit, and what they have been multiplied by.
    double length, scale;

    void add(const Units& later);
  };

  std::vector<StatisticsRow> rows_;
  std::vector<Units> units_;
  /// Of the values that can saturate.
  Value unsaturated_;
  double size_ = 0;
};

[[nodiscard]] inline bool can_die(const Tap& tap) {
  return !tap.options.grad && tap.options.activation == Activation::relu;
}

[[nodiscard]] inline bool can_saturate(const Tap& tap) {
  const Activation activation = tap.options.activation;
  return !tap.options.grad && (activation == Activation::tanh || activation == Activation::sigmoid);
}

}  // namespace spotter::detail::extensions
