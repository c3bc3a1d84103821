#pragma once

// Fitting a column of any length into a number of bytes.

#include "quantities.hpp"

namespace spotter::cli {

struct ThinningRequest {
  /// Which cells of a row to keep. Each is a series.
  std::vector<std::size_t> cells;
  double bytes;
  /// Iterations that keep a bucket of their own, where there is room.
  std::span<const std::int64_t> marks;
};

struct ThinnedColumn {
  /// Of rows. If there are as many as rows, nothing was thinned.
  std::size_t buckets;
  /// For data.js: each bucket's first and last iteration, then each series.
  std::string packed;
};

/// Joins rows into buckets until the column fits, or one bucket is left. For each series a bucket keeps the mean and
/// the finite extremes, so a spike stays; and one NaN or infinity makes the mean so.
ThinnedColumn thin(const Quantity& quantity, const ThinningRequest& request);

}  // namespace spotter::cli
