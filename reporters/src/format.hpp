#pragma once

// The names and paths in a report, for its writer and its reader. docs/report-format.md describes the format.

#include <bit>
#include <cstdint>
#include <spotter/training/column.hpp>
#include <string>
#include <string_view>

namespace spotter::detail::reporters::report_format {

inline constexpr std::int64_t version = 1;
inline constexpr const char* version_attribute = "spotter_format";
inline constexpr const char* iteration_attribute = "spotter_iteration";

inline constexpr std::string_view row_axis = "iteration";
inline constexpr std::string_view arrays = "arrays/";
inline constexpr std::string_view array_leaf = "/value";

/// The most that a report takes, far above real use.
inline constexpr std::size_t max_keys = 100'000;
inline constexpr std::size_t max_labels = 1'000'000;
inline constexpr std::int64_t max_row_elements = std::int64_t{1} << 28;

/// The group that holds a column's scales: "parameters", or "arrays/main/samples", since each array has its own.
inline std::string table_path(std::string_view key, const ColumnInfo& column) {
  return column.is_array() ? std::string{arrays}.append(key) : std::string{column.table()};
}

inline std::string dataset_path(std::string_view key, const ColumnInfo& column) {
  return column.is_array() ? table_path(key, column).append(array_leaf) : std::string{key};
}

/// The reverse of the two above.
struct Location {
  explicit Location(const std::string& dataset)
      : is_array{dataset.starts_with(arrays) && dataset.ends_with(array_leaf) &&
                 dataset.size() > arrays.size() + array_leaf.size()},
        table{dataset.substr(0, is_array ? dataset.rfind('/') : dataset.find('/'))},
        key{is_array ? table.substr(arrays.size()) : dataset} {}

  bool is_array;
  std::string table, key;
};

inline std::string leaf_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

/// Where a dataset's own group has a link to its scale `axis`. xarray finds coordinates only there.
inline std::string scale_link(const std::string& dataset, const std::string& axis) {
  return dataset.substr(0, dataset.rfind('/') + 1) + axis;
}

/// A cell in which nothing was reported.
inline constexpr double absent = std::bit_cast<double>(std::uint64_t{0x7ff80000000007a2});
inline constexpr std::int64_t absent_count = -1;

inline bool is_absent(double cell) {
  return std::bit_cast<std::uint64_t>(cell) == std::bit_cast<std::uint64_t>(absent);
}

}  // namespace spotter::detail::reporters::report_format
