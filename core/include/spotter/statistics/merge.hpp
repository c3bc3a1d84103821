#pragma once

#include <spotter/statistics/results.hpp>
#include <vector>

namespace spotter {

/// One of the tensors of a call.
struct StatisticsRow {
  /// What the call returned.
  Statistics results;
  /// The tensor's position in that call.
  std::size_t index = 0;
};

/// One statistic for each of `groups`, as if the group's tensors had been one, with a label of `axis` for each. The
/// calls may differ only in their divisors. Percentiles and histograms cannot be merged, so for several tensors they
/// are NaN and 0. The fingerprint of several is a hash of theirs, in order. Does not block.
[[nodiscard]] SPOTTER_API Value merge_statistic(Statistic statistic,
                                                const std::vector<std::vector<StatisticsRow>>& groups,
                                                const std::shared_ptr<const Axis>& axis);

}  // namespace spotter
