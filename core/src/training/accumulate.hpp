#pragma once

// What a row holds for a key that is reported once or several times in a step.

#include <algorithm>
#include <spotter/runtime/error.hpp>
#include <spotter/training/observation.hpp>

#include "support/text.hpp"

namespace spotter::detail::training {

/// A float64 value with the shape and the axes of `sources[0]`.
inline Value derive_like(const std::vector<Value>& sources, Value::Formula formula) {
  const Value result = Value::derive(sources, sources[0].shape(), DType::float64, std::move(formula));
  return sources[0].axes().empty() ? result : result.with_axes(sources[0].axes());
}

inline Observation::Entry first_report(std::string key, Value&& value, const ReportOptions& options) {
  // A report's column has one type, however many values each step accumulates.
  if (options.accumulate == true && value.dtype() != DType::float64)
    value = derive_like({value}, [](auto sources, auto result) { std::ranges::copy(sources[0], result.begin()); });
  return {std::move(key), std::move(value), options};
}

/// Replaces the entry's value, or accumulates into it. Does not wait for either value.
inline void report_again(Observation::Entry& entry, Value value, ReportOptions options) {
  if (options.accumulate == true) {
    const auto equal = [](const auto& a, const auto& b) { return *a == *b; };
    if (value.shape() != entry.value.shape() || !std::ranges::equal(value.axes(), entry.value.axes(), equal) ||
        options.summed != entry.options.summed) {
      throw ArgumentError{fmt::format("Accumulating {}: its values in one step differ in shape, labels or `summed`.",
                                      in_quotes(entry.key))};
    }
    const double before = options.summed ? 1 : entry.options.weight;
    const double now = options.summed ? 1 : options.weight;
    const double total = options.summed ? 1 : before + now;
    value = derive_like({entry.value, value}, [=](auto sources, auto result) {
      // A value without weight may be NaN, as the mean of an empty batch is.
      std::ranges::transform(sources[0], sources[1], result.begin(), [&](double a, double b) {
        return before == 0 ? b : now == 0 ? a : (before * a + now * b) / total;
      });
    });
    options.weight += entry.options.weight;
  }
  entry.value = std::move(value);
  entry.options = options;
}

}  // namespace spotter::detail::training
