#pragma once

// What the viewers show: a report's columns, and those that follow from them row by row.

#include <cmath>
#include <functional>

#include "rows.hpp"

namespace spotter::cli {

/// The NaN that stands for a cell without a value, as in docs/report-format.md.
inline constexpr double absent = std::bit_cast<double>(std::uint64_t{0x7ff80000000007a2});

inline bool is_absent(double cell) { return std::isnan(cell) && ReportReader::absent(cell); }

/// A column of a report, or one that is computed from several. It borrows the reader.
struct Quantity : ReportColumn {
  /// The elements of the rows [begin, end), as ReportReader::read gives them.
  std::function<std::vector<double>(std::size_t begin, std::size_t end)> read;
};

/// The report's columns, and for each group of statistics that has their parts:
///   rms          the root mean square of the finite elements
///   zero_share   the share of elements that are zero
///   non_finite   how many are NaN or infinite
///   ratio        for updates, their norm over that of the weights; absent where the weights are all zero
/// They are sorted by key. A reported key of one of those names is kept instead.
std::vector<Quantity> quantities_of(const ReportReader& report);

/// The latest value of each cell, looking back only as far as one may be missing.
std::vector<double> latest(const Quantity& quantity);

template <class Visit>
void for_each_row(const Quantity& quantity, Visit visit) {
  for_each_row_read(quantity, quantity.read, visit);
}

}  // namespace spotter::cli
