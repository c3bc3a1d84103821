#pragma once

// Shrinks a shard to the values that later rounds of a search across ranks can still ask about.

#include <memory>
#include <optional>
#include <vector>

#include "statistics/cpu/reader.hpp"

namespace spotter::detail::statistics::cpu {

class Sieve {
 public:
  /// Both ends are finite and belong to it.
  struct Range {
    double low, high;
  };

  struct Sifted {
    /// In no particular order, as float64 if the dtype is_wide() and otherwise as float32.
    TensorView kept;
    /// For each range, how many of the other values lie below it, minus infinity included.
    std::vector<double> dropped_below;
  };

  explicit Sieve(const EngineOptions& options);

  /// Keeps what lies in any range, in one pass. Null if the tensor is too small to gain by it, if the ranges are too
  /// many for one pass, or if they hold over a thirty-second of its bytes.
  std::optional<Sifted> sift(const TensorView& values, const std::vector<Range>& ranges);

 private:
  int workers_;
  std::unique_ptr<Desk[]> desks_;
};

}  // namespace spotter::detail::statistics::cpu
