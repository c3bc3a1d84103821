#include "channel_columns.hpp"

#include <cmath>
#include <spotter/statistics/channels.hpp>

namespace spotter::detail::extensions {
namespace {

/// A tensor without a finite value has no largest channel.
double index_or_gap(std::int64_t index) { return index < 0 ? NAN : static_cast<double>(index); }

}  // namespace

Cells channel_columns(const std::string& group, std::vector<Value> channels, const std::shared_ptr<const Axis>& axis) {
  const auto summarize = [](auto sources, std::span<double> table) {
    for (auto next = table.begin(); const std::span<const double> tensor : sources) {
      const ChannelSummary summary = summarize_channels(tensor);
      for (const double number : {summary.absmax_ratio, index_or_gap(summary.absmax_index), summary.rms_ratio,
                                  index_or_gap(summary.rms_index), summary.dead})
        *next++ = number;
    }
  };
  const std::int64_t tensors = std::ssize(channels);
  const Value table =
      settled(Value::derive(std::move(channels), {tensors, std::ssize(channel_names)}, DType::float64, summarize));
  Cells cells;
  for (const std::string_view name : channel_names) {
    const auto pick = [column = cells.size()](auto sources, std::span<double> result) {
      for (std::size_t row = 0; row < result.size(); ++row)
        result[row] = sources[0][row * channel_names.size() + column];
    };
    const DType dtype = name.ends_with("index") ? DType::int64 : DType::float64;
    cells.emplace_back((group + '/').append(name), Value::derive({table}, {tensors}, dtype, pick).with_axes({axis}));
  }
  return cells;
}

}  // namespace spotter::detail::extensions
