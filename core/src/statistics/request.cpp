// From what the caller gives to what a back end takes.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <spotter/runtime/error.hpp>

#include "statistics/backend.hpp"
#include "statistics/bins.hpp"

namespace spotter {
namespace {

constexpr std::size_t most_percentiles = 1024;

constexpr std::array<std::string_view, 16> names = {
    "size", "nans", "posinfs", "neginfs", "zeros", "nonzeros",    "mean",      "std",
    "min",  "max",  "absmax",  "l1",      "l2",    "percentiles", "histogram", "exponents"};

std::vector<double> fractions_of(const std::vector<double>& percentiles) {
  if (percentiles.empty() || percentiles.size() > most_percentiles) {
    throw ArgumentError{fmt::format("Statistics: {} percentiles were asked for. Give from 1 to {}.", percentiles.size(),
                                    most_percentiles)};
  }
  std::vector<double> fractions;
  for (const double percentile : percentiles) {
    if (!(percentile >= 0 && percentile <= 100)) {
      throw ArgumentError{fmt::format("Statistics: the percentile {} is not between 0 and 100.", percentile)};
    }
    fractions.push_back(percentile / 100);
  }
  std::sort(fractions.begin(), fractions.end());
  fractions.erase(std::unique(fractions.begin(), fractions.end()), fractions.end());
  return fractions;
}

}  // namespace

std::string_view name_of(Statistic statistic) { return names.at(static_cast<std::size_t>(statistic)); }

std::vector<Statistic> default_statistics() {
  using enum Statistic;
  return {size, nans, posinfs, neginfs, zeros, nonzeros, mean, std, min, max, absmax, l1, l2, percentiles};
}

bool asks_for(const StatisticsOptions& options, Statistic statistic) {
  return std::find(options.statistics.begin(), options.statistics.end(), statistic) != options.statistics.end();
}

Request Request::of(const StatisticsOptions& options) {
  if (!(options.divisor > 0 && std::isfinite(options.divisor))) {
    throw ArgumentError{
        fmt::format("Statistics: the divisor is {}, but must be finite and positive.", options.divisor)};
  }
  Request request;
  for (const Statistic moment : {Statistic::mean, Statistic::std, Statistic::l1, Statistic::l2}) {
    request.moments |= asks_for(options, moment);
  }
  if (asks_for(options, Statistic::percentiles)) request.fractions = fractions_of(options.percentiles);
  if (asks_for(options, Statistic::histogram)) {
    if (options.bins < 1 || options.bins > most_bins) {
      throw ArgumentError{fmt::format("Statistics: a histogram has 1 to {} bins, not {}.", most_bins, options.bins)};
    }
    request.bins = options.bins;
  }
  request.exponents = asks_for(options, Statistic::exponents);
  return request;
}

Input Input::of(const TensorView& view) {
  Input input{view.data(), view.dtype(), view.size(), {}};
  if (input.size == 0) return input;

  const auto element_bytes = static_cast<std::int64_t>(size_of(view.dtype()));
  std::array<std::pair<std::int64_t, std::int64_t>, Shape::max_rank> dimensions{};
  const std::span used{dimensions.data(), view.shape().rank()};
  for (std::size_t dimension = 0; dimension < used.size(); ++dimension) {
    const std::int64_t extent = view.shape()[dimension];
    const std::int64_t stride = view.strides()[dimension];
    if (stride < 0) input.data = static_cast<const std::byte*>(input.data) + (extent - 1) * stride * element_bytes;
    used[dimension] = {std::abs(stride), extent};
  }
  std::stable_sort(used.begin(), used.end());
  input.layout.extents[0] = 1;
  for (const auto& [stride, extent] : used) input.layout.append(extent, stride);
  return input;
}

}  // namespace spotter
