#pragma once

// Changes to a report as plain data, because each must be made to both of its copies.

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/hdf5.hpp"

namespace spotter::detail::reporters {

using namespace support;

struct NewDataset {
  enum class Role : std::uint8_t { scale, column, array };

  Role role;
  /// Absent for text.
  std::optional<DType> dtype;
  hdf5::Extents chunk;
  bool compress = false;
  /// The path of each dimension's scale.
  std::vector<std::string> scales{};
};

/// Creates or resizes one dataset, and then writes a block of it if there are any cells.
struct Change {
  std::string path;
  std::optional<NewDataset> create;
  hdf5::Extents extents;
  hdf5::Region region{};
  std::variant<std::vector<double>, std::vector<std::int64_t>, std::vector<std::string>> cells{};
  /// Names the mark of an absent count in the attribute "_FillValue", so that xarray reads it as NaN.
  bool marks_gaps = false;
};

struct Batch {
  std::map<std::string, hdf5::Attribute> attributes{};
  std::vector<Change> changes{};

  [[nodiscard]] bool empty() const { return attributes.empty() && changes.empty(); }
  void apply_to(const hdf5::Handle& file) const;
};

}  // namespace spotter::detail::reporters
