#pragma once

#include "quantities.hpp"

namespace spotter::cli {

inline constexpr std::size_t standout_samples = 10;

/// A tensor that is not finite in the latest sample, or is far from its peers in the mean of the last few.
struct Standout {
  /// Along the table's axis.
  std::size_t row;
  /// How far, as the logarithm of a ratio.
  double distance;
  /// Printable.
  std::string reason;
};

/// Among the `columns` of one table, farthest first, and each tensor once. The peers of a tensor are its family, or
/// without one the whole table.
std::vector<Standout> find_standouts(const std::vector<const Quantity*>& columns);

}  // namespace spotter::cli
