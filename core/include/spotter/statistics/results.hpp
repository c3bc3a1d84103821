#pragma once

#include <cstdint>
#include <memory>
#include <spotter/runtime/value.hpp>
#include <spotter/statistics/options.hpp>
#include <string>
#include <vector>

namespace spotter {

namespace detail::statistics {
class Batch;
struct Contents;
}  // namespace detail::statistics

/// The statistics of one tensor as plain numbers. What was not asked for is -1, NaN or empty.
struct TensorStatistics {
  /// The number of elements, finite or not.
  std::int64_t size{};
  /// How many are NaN.
  std::int64_t nans{};
  /// How many are +inf.
  std::int64_t posinfs{};
  /// How many are -inf.
  std::int64_t neginfs{};
  /// How many are zero, of either sign.
  std::int64_t zeros{};
  /// How many are finite and not zero.
  std::int64_t nonzeros{};
  /// The mean of the finite values.
  double mean{};
  /// Their standard deviation, of the population.
  double std{};
  /// The smallest of them.
  double min{};
  /// The largest of them.
  double max{};
  /// Their largest magnitude.
  double absmax{};
  /// The sum of their magnitudes.
  double l1{};
  /// Their Euclidean norm.
  double l2{};
  /// In the order of StatisticsOptions::percentiles.
  std::vector<double> percentiles{};
  /// Counts in equal bins from `min` to `max`.
  std::vector<std::int64_t> histogram{};
  /// Counts of nonzero values by floor(log2 |x|), from #lowest_exponent on.
  std::vector<std::int64_t> exponents{};
  /// The fourth central moment over the squared variance, which is 3 for a normal.
  double kurtosis{};
  /// A 53-bit hash of the stored bits of every element with its position.
  std::int64_t fingerprint{};
};

/// The results of one call, for each of its tensors in order. They may still be on their way from a GPU; only
/// to_host() and reading a Value block. Cheap to copy, and independent of the engine and the tensors.
class SPOTTER_API Statistics {
 public:
  /// The number of tensors.
  [[nodiscard]] std::size_t size() const;

  /// Those of the call that gave these results.
  [[nodiscard]] const StatisticsOptions& options() const;

  /// One statistic of every tensor: shape [tensors], or [tensors, n] for percentiles, histogram and exponents.
  /// Counts have dtype int64. Throws ArgumentError if the statistic was not asked for.
  [[nodiscard]] Value operator[](Statistic statistic) const;

  /// The same results with a label for each tensor. Their Values then have axes (this one, and "percentile", "bin"
  /// or "exponent"), so that a report stores them as a table.
  [[nodiscard]] Statistics with_axis(std::shared_ptr<const Axis> tensors) const;

  /// Everything, as plain numbers. Blocks.
  [[nodiscard]] std::vector<TensorStatistics> to_host() const;

 private:
  friend class detail::statistics::Batch;
  using Contents = detail::statistics::Contents;

  explicit Statistics(std::shared_ptr<const Contents> contents) : contents_{std::move(contents)} {}

  std::shared_ptr<const Contents> contents_;
  std::shared_ptr<const Axis> axis_;
};

}  // namespace spotter
