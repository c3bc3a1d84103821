#pragma once

// All that the engine knows about each Statistic.

#include <optional>
#include <span>
#include <spotter/statistics/results.hpp>
#include <variant>

#include "statistics/backend.hpp"

namespace spotter::detail::statistics {

/// The part of a record that a statistic is computed from. Back ends fill only the parts that a call needs.
enum class Source : std::uint8_t { head, moments, order, bins, exponents, higher_moments, hash };

/// A count is a whole number. A measure is in the tensor's own unit, so the divisor scales it. A ratio has none.
enum class Unit : std::uint8_t { count, measure, ratio };

/// One tensor's record, and what is needed to read it.
struct RecordView : RecordHead {
  const double* numbers;
  double size, finite;
  const Request& request;
  const StatisticsOptions& options;
};

struct Description {
  std::string_view name;
  Unit unit;
  Source source;
  /// The result for a tensor with no finite value. If absent, `number` gives that too.
  std::optional<double> without_values;
  std::variant<std::int64_t TensorStatistics::*, double TensorStatistics::*, std::vector<double> TensorStatistics::*,
               std::vector<std::int64_t> TensorStatistics::*>
      field;
  /// The result at `index` along the axis, or the only one.
  double (*number)(const RecordView& record, std::size_t index);
  /// Null for a statistic that is one number.
  Axis (*axis)(const StatisticsOptions& options) = nullptr;
};

/// Throws ArgumentError for a number that is no enumerator.
const Description& describe(Statistic statistic);

/// Every statistic, in the order of the enumerators.
std::span<const Description> all_descriptions();

/// Turns the record of a tensor with `size` elements into one statistic.
void finish(const Description& statistic, const double* record, std::int64_t size, const Request& request,
            const StatisticsOptions& options, std::span<double> result);

}  // namespace spotter::detail::statistics
