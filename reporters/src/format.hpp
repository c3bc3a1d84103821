#pragma once

// What the writer and the reader of a report agree on. docs/report-format.md describes the format.

#include <bit>
#include <cstdint>
#include <string_view>

namespace spotter::report_format {

inline constexpr std::int64_t version = 1;
inline constexpr const char* version_attribute = "spotter_format";

inline constexpr std::string_view row_axis = "iteration";
inline constexpr std::string_view arrays = "arrays/";
inline constexpr std::string_view array_leaf = "/value";

/// A cell in which nothing was reported.
inline constexpr double absent = std::bit_cast<double>(std::uint64_t{0x7ff80000000007a2});
inline constexpr std::int64_t absent_count = -1;

inline bool is_absent(double cell) {
  return std::bit_cast<std::uint64_t>(cell) == std::bit_cast<std::uint64_t>(absent);
}

}  // namespace spotter::report_format
