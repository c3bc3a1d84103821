#pragma once

#include <cstdint>
#include <spotter/runtime/api.hpp>
#include <string_view>
#include <vector>

namespace spotter {

/// What can be asked of a tensor. Everything but the first four counts is taken over the finite values; where
/// there are none the norms are 0 and the other measures NaN.
enum class Statistic : std::uint8_t {
  size,
  nans,
  posinfs,
  neginfs,
  zeros,  ///< Of either sign. Denormals are not zeros.
  nonzeros,
  mean,
  std,  ///< Of the population.
  min,
  max,
  absmax,
  l1,
  l2,
  percentiles,  ///< Exact.
  histogram,    ///< Equal bins from min to max, as `numpy.histogram` counts the values in float64.
  exponents,    ///< Nonzero values, as stored, by floor(log2 |x|) from `lowest_exponent` to `highest_exponent`.
  kurtosis,     ///< The fourth central moment over the squared variance: 3 for a normal, NaN for equal values.
  fingerprint,  ///< A 53-bit hash of the stored bits of every element with its row-major position.
};

/// The first entry of Statistic::exponents. It lies just below float32's range, and also counts everything smaller.
inline constexpr int lowest_exponent = -150;
/// The last entry. It lies just above float32's range, and also counts everything larger.
inline constexpr int highest_exponent = 128;

/// The enumerator's name, which is also the statistic's name in a report.
SPOTTER_API std::string_view name_of(Statistic statistic);

/// Those from `size` to `percentiles`.
SPOTTER_API std::vector<Statistic> default_statistics();

/// NumPy's methods for a percentile that falls between two values.
enum class Interpolation : std::uint8_t { linear, lower, higher, nearest, midpoint };

/// What one call computes of each tensor.
struct StatisticsOptions {
  /// Asking for less costs less.
  std::vector<Statistic> statistics = default_statistics();
  /// From 0 to 100, in any order; at most 1,024. The default is the median and 1, 2 and 3 sigma of a normal.
  std::vector<double> percentiles = {0.13, 2.28, 15.87, 50, 84.13, 97.72, 99.87};
  /// For a percentile that falls between two values.
  Interpolation interpolation = Interpolation::linear;
  /// Of the histogram; from 1 to 4,096.
  int bins = 64;
  /// Means, spreads, extrema, norms and percentiles are divided by this positive number, such as a loss scale.
  double divisor = 1;

  friend bool operator==(const StatisticsOptions&, const StatisticsOptions&) = default;
};

}  // namespace spotter
