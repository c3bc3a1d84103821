#include "selftest/results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace spotter::cli {
namespace {

constexpr double kurtosis_tolerance = 1e-6;
/// Times the absmax, since a mean can be zero.
constexpr double mean_tolerance = 1e-11;

bool agrees(double found, double expected, const Result& result) {
  if (!std::isfinite(expected)) return found == expected || (std::isnan(found) && std::isnan(expected));
  return std::fabs(found - expected) <= result.absolute_tolerance + result.relative_tolerance * std::fabs(expected);
}

}  // namespace

Results results_of(const Statistics& statistics, const std::vector<std::string>& names) {
  using enum Statistic;
  const std::vector<double> largest = statistics[absmax].to_host();
  Results results;
  for (const Statistic statistic : statistics.options().statistics) {
    const std::vector<double> table = statistics[statistic].to_host();
    const std::int64_t width = std::ssize(table) / std::ssize(largest);
    for (std::int64_t row = 0; row < std::ssize(largest); ++row) {
      const auto first = table.begin() + row * width;
      Result result{fmt::format("{} of {}", name_of(statistic), names.at(row)), {first, first + width}};
      if (statistic == mean) result.absolute_tolerance = mean_tolerance * largest[row];
      if (statistic == std || statistic == l1 || statistic == l2) result.relative_tolerance = sum_tolerance;
      if (statistic == kurtosis) result.relative_tolerance = kurtosis_tolerance;
      results.push_back(std::move(result));
    }
  }
  return results;
}

void Agreement::compare(DType dtype, const Results& gpu, const Results& cpu) {
  const auto count = [](const Result& result) { return result.numbers.size(); };
  if (cpu.empty() || !std::ranges::equal(gpu, cpu, {}, count, count))
    return add_fault(dtype, "the devices gave different numbers of results, or none");
  for (auto other = gpu.begin(); const Result& result : cpu) {
    for (std::size_t index = 0; index < result.numbers.size(); ++index) {
      const double found = other->numbers[index], expected = result.numbers[index];
      ++compared;
      if (agrees(found, expected, result)) continue;
      if (wrong++ > 0) continue;
      const std::string place = result.numbers.size() > 1 ? fmt::format(", at {}", index) : "";
      add_fault(dtype, fmt::format("{}{}: GPU {}, CPU {}", result.name, place, found, expected));
    }
    ++other;
  }
}

void Agreement::add_fault(DType dtype, const std::string& fault) {
  if (first_fault.empty()) first_fault = fmt::format("{}, {}", name_of(dtype), fault);
}

}  // namespace spotter::cli
