#pragma once

#include <array>
#include <string_view>

#include "statistics_table.hpp"

namespace spotter::detail::extensions {

inline constexpr std::array<std::string_view, 5> channel_names{
    "channel_absmax_ratio", "channel_absmax_index", "channel_rms_ratio", "channel_rms_index", "dead_channels"};

/// The columns "GROUP/dead_channels" and so on, in the order of channel_names. `channels` has a result of
/// measure_channels() for each label of `axis`.
Cells channel_columns(const std::string& group, std::vector<Value> channels, const std::shared_ptr<const Axis>& axis);

}  // namespace spotter::detail::extensions
