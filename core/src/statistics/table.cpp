#include "statistics/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <spotter/runtime/error.hpp>

namespace spotter::detail::statistics {
namespace {

using Record = const RecordView&;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// From the nearer end, as NumPy does, which keeps the result between the two.
double between(double low, double high, double share) {
  if (std::isinf(high - low)) return 2 * between(low / 2, high / 2, share);
  return share < 0.5 ? low + (high - low) * share : high - (high - low) * (1 - share);
}

double interpolate(const Ranks& ranks, double low, double high, Interpolation method) {
  const double share = ranks.position - static_cast<double>(ranks.lower);
  if (share == 0) return low;
  switch (method) {
    case Interpolation::lower:
      return low;
    case Interpolation::higher:
      return high;
    case Interpolation::nearest:
      return share < 0.5 || (share == 0.5 && ranks.lower % 2 == 0) ? low : high;
    case Interpolation::midpoint:
      return between(low, high, 0.5);
    case Interpolation::linear:
      break;
  }
  return between(low, high, share);
}

double percentile(Record r, std::size_t index) {
  const auto fraction = std::ranges::lower_bound(r.request.fractions, r.options.percentiles[index] / 100);
  const double* const pair = r.numbers + RecordLayout::order() + 2 * (fraction - r.request.fractions.begin());
  return interpolate({*fraction, static_cast<std::int64_t>(r.finite)}, pair[0], pair[1], r.options.interpolation);
}

double standard_deviation(Record r, std::size_t) {
  return r.min == r.max ? 0 : std::sqrt(std::max(r.squares - r.sum * r.sum / r.finite, 0.0) / r.finite) / r.scale;
}

double kurtosis(Record r, std::size_t) {
  if (r.min == r.max) return not_a_number;
  const double offset = r.sum / r.finite;
  const double squares = r.squares - r.sum * offset;
  // No values have less than 1, but rounding could.
  return std::max(HigherSums::moved(r, r.finite, -offset).fourths / squares / squares * r.finite, 1.0);
}

Axis counting_axis(std::string name, int first, int count) {
  Axis axis{.name = std::move(name), .coordinates = std::vector<double>(count)};
  std::iota(axis.coordinates.begin(), axis.coordinates.end(), first);
  return axis;
}

// A Statistic without a case does not compile.
#pragma GCC diagnostic error "-Wswitch"

constexpr std::optional<Description> entry(Statistic statistic) {
  using enum Unit;
  using enum Source;
  using Result = TensorStatistics;
  // clang-format off
  switch (statistic) {
    case Statistic::size: return {{"size", count, head, {}, &Result::size, [](Record r, auto) { return r.size; }}};
    case Statistic::nans: return {{"nans", count, head, {}, &Result::nans, [](Record r, auto) { return r.nans; }}};
    case Statistic::posinfs:
      return {{"posinfs", count, head, {}, &Result::posinfs, [](Record r, auto) { return r.posinfs; }}};
    case Statistic::neginfs:
      return {{"neginfs", count, head, {}, &Result::neginfs, [](Record r, auto) { return r.neginfs; }}};
    case Statistic::zeros: return {{"zeros", count, head, {}, &Result::zeros, [](Record r, auto) { return r.zeros; }}};
    case Statistic::nonzeros:
      return {{"nonzeros", count, head, {}, &Result::nonzeros, [](Record r, auto) { return r.finite - r.zeros; }}};
    case Statistic::mean:
      return {{"mean", measure, moments, not_a_number, &Result::mean,
               [](Record r, auto) { return std::clamp((r.shift + r.sum / r.finite) / r.scale, r.min, r.max); }}};
    case Statistic::std: return {{"std", measure, moments, not_a_number, &Result::std, standard_deviation}};
    case Statistic::min:
      return {{"min", measure, head, not_a_number, &Result::min, [](Record r, auto) { return r.min; }}};
    case Statistic::max:
      return {{"max", measure, head, not_a_number, &Result::max, [](Record r, auto) { return r.max; }}};
    case Statistic::absmax:
      return {{"absmax", measure, head, not_a_number, &Result::absmax,
               [](Record r, auto) { return std::max(-r.min, r.max); }}};
    case Statistic::l1:
      return {{"l1", measure, moments, 0, &Result::l1, [](Record r, auto) { return r.magnitudes / r.scale; }}};
    case Statistic::l2:
      return {{"l2", measure, moments, 0, &Result::l2, [](Record r, auto) {
                 return std::sqrt(r.squares + r.shift * (2 * r.sum + r.finite * r.shift)) / r.scale; }}};
    case Statistic::percentiles:
      return {{"percentiles", measure, order, not_a_number, &Result::percentiles, percentile,
               [](const auto& options) { return Axis{.name = "percentile", .coordinates = options.percentiles}; }}};
    case Statistic::histogram:
      return {{"histogram", count, bins, 0, &Result::histogram,
               [](Record r, auto index) { return r.numbers[r.request.layout().histogram() + index]; },
               [](const auto& options) { return counting_axis("bin", 0, options.bins); }}};
    case Statistic::exponents:
      return {{"exponents", count, exponents, 0, &Result::exponents,
               [](Record r, auto index) { return r.numbers[r.request.layout().exponents() + index]; },
               [](const auto&) { return counting_axis("exponent", lowest_exponent, exponent_classes); }}};
    case Statistic::kurtosis: return {{"kurtosis", ratio, higher_moments, not_a_number, &Result::kurtosis, kurtosis}};
    case Statistic::fingerprint:
      return {{"fingerprint", count, hash, {}, &Result::fingerprint,
               [](Record r, auto) { return fingerprint::finish(r.numbers + r.request.layout().hash(), r.size); }}};
  }
  // clang-format on
  return std::nullopt;
}

constexpr std::size_t count_from(std::size_t index) {
  return entry(static_cast<Statistic>(index)) ? count_from(index + 1) : index;
}

constexpr auto table = [] {
  std::array<Description, count_from(0)> all{};
  for (std::size_t index = 0; index < all.size(); ++index) all[index] = *entry(static_cast<Statistic>(index));
  return all;
}();

}  // namespace

std::span<const Description> all_descriptions() { return table; }

const Description& describe(Statistic statistic) {
  const auto index = static_cast<std::size_t>(statistic);
  if (index >= table.size()) throw ArgumentError{fmt::format("Statistics: there is no statistic number {}.", index)};
  return table[index];
}

void finish(const Description& statistic, const double* record, std::int64_t size, const Request& request,
            const StatisticsOptions& options, std::span<double> result) {
  const auto& head = *reinterpret_cast<const RecordHead*>(record);
  const auto elements = static_cast<double>(size);
  const RecordView view{head, record, elements, elements - head.nans - head.posinfs - head.neginfs, request, options};
  const bool fixed = view.finite == 0 && statistic.without_values;
  const double divisor = statistic.unit == Unit::measure ? options.divisor : 1;
  for (std::size_t index = 0; index < result.size(); ++index) {
    // Adding zero turns -0 into +0.
    result[index] = fixed ? *statistic.without_values : statistic.number(view, index) / divisor + 0.0;
  }
}

}  // namespace spotter::detail::statistics
