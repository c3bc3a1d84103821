#pragma once

#include <cfloat>

#include "runtime/elements.hpp"

namespace spotter::detail::statistics {

using namespace runtime;

inline constexpr int most_bins = 4096;

/// Equal bins from min to max, with the edges of `numpy.linspace`. Each holds its lower edge, and the last both.
class Bins {
 public:
  Bins() = default;

  /// Takes time in proportion to `count` only where the range is nearly too narrow.
  SPOTTER_HOST_DEVICE Bins(double min, double max, int count)
      : scale_{max - min > DBL_MAX ? 0.5 : 1},
        min_{min * scale_},
        max_{max * scale_},
        step_{(max_ - min_) / count},
        count_{count} {
    const double largest = max_ > -min_ ? max_ : -min_;
    if (step_ > largest * 0x1p-48 && step_ > 0x1p-1000) return;
    for (int bin = 0; bin < count && count_ > 1; ++bin) {
      if (edge(bin) >= (bin + 1 < count ? edge(bin + 1) : max_)) count_ = 1;
    }
  }

  /// The bin of a value from min to max. It is always 0 if the range is too narrow for distinct edges.
  [[nodiscard]] SPOTTER_HOST_DEVICE int index(double value) const {
    if (count_ == 1) return 0;
    const double x = value * scale_;
    const int guess = static_cast<int>((x - min_) / step_);
    int bin = guess < count_ ? guess : count_ - 1;
    while (bin > 0 && x < edge(bin)) --bin;
    while (bin + 1 < count_ && x >= edge(bin + 1)) ++bin;
    return bin;
  }

  /// A value lies `(value * scale - origin) * density` bins above the minimum, give or take `doubt`.
  struct Estimate {
    double scale, origin, density, doubt;
    int count;
  };

  [[nodiscard]] Estimate estimate() const {
    if (count_ == 1) return {0, 0, 0, 0, 1};
    // An edge and a position are each a few roundings away from the truth.
    const double doubt = step_ > 0x1p-1000 ? 0x1p-48 * ((max_ > -min_ ? max_ : -min_) / step_ + count_) : 1;
    return {scale_, min_, doubt < 1 ? 1 / step_ : 0, doubt, count_};
  }

 private:
  [[nodiscard]] SPOTTER_HOST_DEVICE double edge(int bin) const {
#ifdef __CUDA_ARCH__
    return __dadd_rn(__dmul_rn(bin, step_), min_);  // A fused multiply-add would round differently from the host.
#else
    return bin * step_ + min_;
#endif
  }

  double scale_, min_, max_, step_;
  int count_;
};

}  // namespace spotter::detail::statistics
