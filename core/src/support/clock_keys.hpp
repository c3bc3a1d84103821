#pragma once

// The columns that a report fills in by itself.

#include <string_view>

namespace spotter {

inline constexpr std::string_view epoch_key = "main/epoch";
inline constexpr std::string_view elapsed_time_key = "main/elapsed_time";

}  // namespace spotter
