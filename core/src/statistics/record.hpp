#pragma once

// The raw results for one tensor, as a row of doubles that every device fills alike. One host function turns a
// record into statistics, so that devices cannot differ in how they interpolate or round.

#include <cstdint>
#include <spotter/statistics/options.hpp>

#include "statistics/fingerprint.hpp"

namespace spotter::detail::statistics {

using namespace runtime;

/// The start of every record. Without a finite value only the counts are read, and only they need be written.
struct RecordHead {
  double nans, posinfs, neginfs, zeros;
  /// Of the finite values. A zero may have either sign, here and among the order statistics.
  double min, max;
  /// The moments, if requested, are of y = x * scale over the finite values. `scale` is a power of two: 1 unless
  /// powers of float64 values would overflow or underflow. `shift` is within a few standard deviations of the mean.
  double scale, shift;
  /// The sums of y - shift, (y - shift)^2 and |y|.
  double sum, squares, magnitudes;
  /// For the kurtosis, the sums of (y - shift)^3 and (y - shift)^4.
  double cubes, fourths;
};

/// Sums of the third and fourth powers of some deviations.
struct HigherSums {
  double cubes, fourths;

  /// Those of `count` values once each deviation has grown by `offset`. `sums` has the sums of all four powers so far.
  template <class Sums>
  SPOTTER_HOST_DEVICE static HigherSums moved(const Sums& sums, double count, double offset) {
    const double moved = count * offset;
    return {sums.cubes + offset * (3 * sums.squares + offset * (3 * sums.sum + moved)),
            sums.fourths + offset * (4 * sums.cubes + offset * (6 * sums.squares + offset * (4 * sums.sum + moved)))};
  }
};

/// Moments are sums over x * scale - shift.
struct Centre {
  double scale = 1;
  double shift = 0;
  /// Whether they go on to the third and fourth powers.
  bool higher = false;

  /// A power of two that keeps the fourth powers of values up to `absmax`, and of the least differences among the
  /// largest of them, from overflowing and underflowing.
  SPOTTER_HOST_DEVICE static double scale_for(double absmax) {
    if (absmax > 0x1p230) return absmax > 0x1p650 ? 0x1p-840 : 0x1p-420;
    if (absmax < 0x1p-190 && absmax > 0) return absmax < 0x1p-610 ? 0x1p840 : 0x1p420;
    return 1;
  }

  /// Whether the shift was so far from the mean, over 32 standard deviations, that the variance has lost digits.
  SPOTTER_HOST_DEVICE static bool misplaced(double sum, double squares, double count) {
    return sum * (sum / count) > squares * (1 - 0x1p-10);
  }
};

inline constexpr int exponent_classes = highest_exponent - lowest_exponent + 1;

/// Where the parts after the head start, in doubles.
struct RecordLayout {
  int fractions = 0;
  int bins = 0;
  bool has_exponents = false;
  bool has_fingerprint = false;

  /// Two order statistics for each fraction: those at Ranks::lower and Ranks::upper.
  [[nodiscard]] SPOTTER_HOST_DEVICE static constexpr int order() { return sizeof(RecordHead) / sizeof(double); }
  /// A count for each of Bins.
  [[nodiscard]] SPOTTER_HOST_DEVICE int histogram() const { return order() + 2 * fractions; }
  /// A count for each exponent_class().
  [[nodiscard]] SPOTTER_HOST_DEVICE int exponents() const { return histogram() + bins; }
  /// The parts of the hash's sum. They are written even without a finite value.
  [[nodiscard]] SPOTTER_HOST_DEVICE int hash() const { return exponents() + (has_exponents ? exponent_classes : 0); }
  [[nodiscard]] SPOTTER_HOST_DEVICE int width() const { return hash() + (has_fingerprint ? fingerprint::parts : 0); }
};

/// The two positions, from 0 among `finite` sorted values, that a fraction lies between. `finite` is at least 1.
struct Ranks {
  double position;
  std::int64_t lower, upper;

  SPOTTER_HOST_DEVICE Ranks(double fraction, std::int64_t finite)
      : position{static_cast<double>(finite - 1) * fraction},
        lower{static_cast<std::int64_t>(position)},
        upper{lower + 1 < finite ? lower + 1 : lower} {}
};

/// Where a finite nonzero value is counted among the exponents.
SPOTTER_HOST_DEVICE inline int exponent_class(double value) {
#ifdef __CUDA_ARCH__
  const int biased = __double2hiint(value) >> 20 & 0x7ff;
#else
  const int biased = static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7ff);
#endif
  const int index = biased - 1023 - lowest_exponent;
  return index < 0 ? 0 : index < exponent_classes ? index : exponent_classes - 1;
}

}  // namespace spotter::detail::statistics
