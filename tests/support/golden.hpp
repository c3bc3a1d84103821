#pragma once

// Recorded runs of Chainer and NumPy. Tag a case that reads one [golden].

#include <nlohmann/json.hpp>
#include <spotter/training/progress.hpp>
#include <string>
#include <vector>

namespace spotter::test {

/// A recording, such as "order.json", from SPOTTER_GOLDEN_DIR if that is set and otherwise from tests/data/golden.
nlohmann::json golden(const std::string& file);

/// A field as Spotter should give it: the corrected one, where Chainer's shows a defect.
const nlohmann::json& expected(const nlohmann::json& recorded, const std::string& field);

/// From the fields "period" and "unit".
Interval interval(const nlohmann::json& recorded);

/// A recorded number, which is a string if it is not finite.
double number(const nlohmann::json& recorded);

/// A list of recorded numbers; nested lists are flattened.
template <class T = double>
std::vector<T> numbers(const nlohmann::json& recorded) {
  if (!recorded.is_array()) return {static_cast<T>(number(recorded))};
  std::vector<T> values;
  for (const auto& item : recorded) {
    for (const T value : numbers<T>(item)) values.push_back(value);
  }
  return values;
}

}  // namespace spotter::test
