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
  std::int64_t size{}, nans{}, posinfs{}, neginfs{}, zeros{}, nonzeros{};
  double mean{}, std{}, min{}, max{}, absmax{}, l1{}, l2{};
  std::vector<double> percentiles{};
  std::vector<std::int64_t> histogram{};
  std::vector<std::int64_t> exponents{};
  double kurtosis{};
  std::int64_t fingerprint{};
};

/// The results of one call, for each of its tensors in order. They may still be on their way from a GPU; only
/// to_host() and reading a Value block. Cheap to copy, and independent of the engine and the tensors.
class SPOTTER_API Statistics {
 public:
  /// The number of tensors.
  [[nodiscard]] std::size_t size() const;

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
