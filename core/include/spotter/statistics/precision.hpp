#pragma once

#include <span>
#include <spotter/runtime/dtype.hpp>

namespace spotter {

/// What would become of a tensor in a narrow float type. Shares are of its finite nonzero values, and 0 without any.
struct PrecisionRisk {
  /// Below half the type's smallest positive number, so that they round to zero.
  double underflow = 0;
  /// At or above the first power of two that the type lacks. Values just below that may overflow too.
  double overflow = 0;
  /// The largest power of two that the values can be multiplied by with no overflow, whatever their mantissas.
  double best_scale = 1;
  /// What underflows even at that scale.
  double scaled_underflow = 0;
};

/// From one tensor's counts of Statistic::exponents, for float16, bfloat16 or an FP8 type.
SPOTTER_API PrecisionRisk precision_risk(std::span<const double> exponents, DType narrow);

}  // namespace spotter
