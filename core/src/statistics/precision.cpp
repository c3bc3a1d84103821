#include <fmt/format.h>

#include <cmath>
#include <spotter/runtime/error.hpp>
#include <spotter/statistics/precision.hpp>

#include "statistics/record.hpp"

namespace spotter {

using detail::statistics::exponent_classes;

namespace {

/// floor(log2) of a type's smallest and largest positive numbers.
std::pair<int, int> range_of(DType narrow) {
  switch (narrow) {
    case DType::float16:
      return {-24, 15};
    case DType::bfloat16:
      return {-133, 127};
    case DType::float8_e4m3:
      return {-9, 8};
    case DType::float8_e5m2:
      return {-16, 15};
    default:
      throw ArgumentError{fmt::format("Low precision: {} is not float16, bfloat16 or an FP8 type.", name_of(narrow))};
  }
}

}  // namespace

PrecisionRisk precision_risk(std::span<const double> exponents, DType narrow) {
  if (exponents.size() != exponent_classes) {
    throw ArgumentError{
        fmt::format("precision_risk: there are {} counts, but Statistic::exponents has {} for a tensor.",
                    exponents.size(), exponent_classes)};
  }
  const auto [smallest, largest] = range_of(narrow);
  const auto count_below = [&](int end) {
    double count = 0;
    for (int exponent = lowest_exponent; exponent < end && exponent <= highest_exponent; ++exponent) {
      count += exponents[exponent - lowest_exponent];
    }
    return count;
  };
  const double all = count_below(highest_exponent + 1);
  if (all == 0) return {};
  int top = highest_exponent;
  while (exponents[top - lowest_exponent] == 0) --top;
  // The type's highest exponent lacks the greatest mantissas, so the top goes just below it.
  const int shift = largest - 1 - top;
  return {count_below(smallest - 1) / all, (all - count_below(largest + 1)) / all, std::ldexp(1.0, shift),
          count_below(smallest - 1 - shift) / all};
}

}  // namespace spotter
