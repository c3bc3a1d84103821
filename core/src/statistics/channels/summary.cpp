#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <spotter/runtime/error.hpp>
#include <spotter/statistics/channels.hpp>

#include "runtime/cpu/denormals.hpp"

namespace spotter {
namespace {

/// The largest figure over the median, and its index.
std::pair<double, std::int64_t> outlier_among(std::span<const double> figures) {
  std::vector<double> known(figures.begin(), figures.end());
  std::erase_if(known, [](double figure) { return std::isnan(figure); });
  if (known.empty()) return {NAN, -1};
  const auto middle = known.begin() + std::ssize(known) / 2;
  std::ranges::nth_element(known, middle);
  const double below = known.size() % 2 == 1 ? *middle : *std::max_element(known.begin(), middle);
  const double largest = *std::max_element(middle, known.end());
  return {largest / std::midpoint(below, *middle), std::ranges::find(figures, largest) - figures.begin()};
}

}  // namespace

ChannelSummary summarize_channels(std::span<const double> channels) {
  if (channels.size() % 3 != 0) {
    throw ArgumentError{
        fmt::format("summarize_channels: there are {} numbers, but measure_channels() gives three for a channel.",
                    channels.size())};
  }
  const detail::runtime::KeepDenormals ieee;
  const std::size_t count = channels.size() / 3;
  const auto [absmax_ratio, absmax_index] = outlier_among(channels.first(count));
  const auto [rms_ratio, rms_index] = outlier_among(channels.subspan(count, count));
  double dead = 0;
  for (std::size_t channel = 0; channel < count; ++channel)
    dead += channels[channel] == 0 && channels[2 * count + channel] == 0 ? 1 : 0;
  return {absmax_ratio, absmax_index, rms_ratio, rms_index, dead / static_cast<double>(count)};
}

}  // namespace spotter
