#pragma once

// Types of 8 and 16 bits have so few values that one exact count of each gives every statistic.

#include "statistics/cpu/reader.hpp"

namespace spotter::detail::statistics::cpu {

/// Finite values, ascending, and how often each occurs.
struct ValueCounts {
  std::vector<double> values;
  /// One more than there are values: how many come before each.
  std::vector<std::int64_t> before{0};
};

/// Whether counting is the faster way for this tensor. Reading the counters costs more than a small one does.
bool is_worth_counting(const Input& input);

/// Writes the record of a tensor that is_worth_counting(), and lists its values unless `list` is null.
void measure_by_counting(const Input& input, const Request& request, const Workers& workers, double* record,
                         ValueCounts* list);

}  // namespace spotter::detail::statistics::cpu
