#pragma once

#include <spotter/statistics/results.hpp>
#include <string>
#include <vector>

namespace spotter::cli {

/// One statistic of one tensor, as one device computed it.
struct Result {
  std::string name;
  std::vector<double> numbers;
  /// How far another device's numbers may be from these.
  double relative_tolerance = 0, absolute_tolerance = 0;
};

using Results = std::vector<Result>;

/// Devices add in different orders.
inline constexpr double sum_tolerance = 1e-8;

/// Every statistic of a call that includes the absmax, with `names` for its tensors.
Results results_of(const Statistics& statistics, const std::vector<std::string>& names);

/// Counts the numbers on which two devices agree, and those on which they do not.
struct Agreement {
  std::int64_t compared = 0, wrong = 0;
  /// The first difference or error, as a line.
  std::string first_fault;

  void compare(DType dtype, const Results& gpu, const Results& cpu);
  void add_fault(DType dtype, const std::string& fault);

  [[nodiscard]] bool passed() const { return compared > 0 && first_fault.empty(); }
};

}  // namespace spotter::cli
