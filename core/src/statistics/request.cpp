// From what the caller gives to what a back end takes.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <spotter/runtime/error.hpp>

#include "statistics/backend.hpp"
#include "statistics/bins.hpp"
#include "statistics/table.hpp"

namespace spotter::detail::statistics {
namespace {

constexpr std::size_t most_percentiles = 1024;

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

/// Arranges `strides`, one for each of the view's dimensions, in the order that reads the view fastest. Returns the
/// offset of the element that comes first in that order.
std::int64_t lay_out(const TensorView& view, const Shape& strides, Layout& layout) {
  std::array<std::size_t, Shape::max_rank> all_dimensions{};
  const std::span dimensions{all_dimensions.data(), view.shape().rank()};
  std::iota(dimensions.begin(), dimensions.end(), 0);
  std::ranges::stable_sort(dimensions, {}, [&](std::size_t index) { return std::abs(view.strides()[index]); });
  std::int64_t first = 0;
  layout.extents[0] = 1;
  for (const std::size_t dimension : dimensions) {
    const std::int64_t extent = view.shape()[dimension];
    const bool reversed = view.strides()[dimension] < 0;
    if (reversed) first += (extent - 1) * strides[dimension];
    layout.append(extent, reversed ? -strides[dimension] : strides[dimension]);
  }
  return first;
}

/// The row-major position of a piece's first element in the whole.
std::int64_t first_position(const Shape& piece, const Placement& placement) {
  const auto& [whole, start] = placement;
  bool fits = whole.rank() == piece.rank() && start.rank() == piece.rank() && whole.elements() > 0;
  std::int64_t position = 0;
  for (std::size_t dimension = 0; fits && dimension < piece.rank(); ++dimension) {
    fits = start[dimension] >= 0 && start[dimension] <= whole[dimension] - piece[dimension];
    if (fits) position = position * whole[dimension] + start[dimension];
  }
  if (fits) return position;
  throw ArgumentError{
      fmt::format("Statistics: a shard of shape {} that starts at {} does not lie within a whole of shape {}. Correct "
                  "its Placement.",
                  to_string(piece), to_string(start), to_string(whole))};
}

}  // namespace

bool asks_for(const StatisticsOptions& options, Statistic statistic) {
  return std::find(options.statistics.begin(), options.statistics.end(), statistic) != options.statistics.end();
}

Request Request::of(const StatisticsOptions& options) {
  if (!(options.divisor > 0 && std::isfinite(options.divisor))) {
    throw ArgumentError{
        fmt::format("Statistics: the divisor is {}, but must be finite and positive.", options.divisor)};
  }
  const auto needs = [&](Source source) {
    return std::ranges::any_of(options.statistics, [&](Statistic one) { return describe(one).source == source; });
  };
  if (needs(Source::bins) && (options.bins < 1 || options.bins > most_bins)) {
    throw ArgumentError{fmt::format("Statistics: a histogram has 1 to {} bins, not {}.", most_bins, options.bins)};
  }
  return {needs(Source::moments) || needs(Source::higher_moments),
          needs(Source::order) ? fractions_of(options.percentiles) : std::vector<double>{},
          needs(Source::bins) ? options.bins : 0,
          needs(Source::exponents),
          needs(Source::higher_moments),
          needs(Source::hash)};
}

Input Input::of(const TensorView& view, const std::optional<TensorView>& minus) {
  if (minus && (minus->shape() != view.shape() || minus->dtype() != view.dtype() || minus->stream() != view.stream())) {
    throw ArgumentError{"Statistics: the two tensors of a difference must have the same shape, dtype and stream."};
  }
  Input input{view.data(), view.dtype(), view.size(), {}, nullptr, {}};
  if (input.size == 0) return input;

  const auto in_order = [&](const TensorView& tensor, Layout& layout) {
    const std::int64_t first = lay_out(view, tensor.strides(), layout);
    return static_cast<const std::byte*>(tensor.data()) + first * static_cast<std::int64_t>(size_of(view.dtype()));
  };
  input.data = in_order(view, input.layout);
  if (minus) input.minus = in_order(*minus, input.minus_layout);
  return input;
}

Positions Input::positions_of(const RankTensor& tensor) {
  Positions positions;
  const Shape& shape = tensor.values.shape();
  if (tensor.values.size() == 0) return positions;
  const Shape* whole = &shape;
  if (tensor.sharded && tensor.placement) {
    const bool is_flat = tensor.placement->whole.rank() == 1;
    positions.first = first_position(is_flat ? Shape{tensor.values.size()} : shape, *tensor.placement);
    if (!is_flat) whole = &tensor.placement->whole;
  }
  Shape steps = shape;
  std::int64_t step = 1;
  for (std::size_t dimension = shape.rank(); dimension-- > 0; step *= (*whole)[dimension]) steps[dimension] = step;
  positions.first += lay_out(tensor.values, steps, positions.layout);
  return positions;
}

}  // namespace spotter::detail::statistics
