#pragma once

// The part of `spotter show` that has a row for each tensor.

#include "commands.hpp"
#include "quantities.hpp"

namespace spotter::cli {

struct TensorText {
  /// Empty for a small model.
  std::string standouts;
  std::string tables;
};

/// Throws ArgumentError if no table has the column to sort by.
TensorText describe_tensors(const ReportReader& report, const ShowFlags& flags);

inline std::string cell_text(double value) { return is_absent(value) ? "" : fmt::format("{:.4g}", value); }

}  // namespace spotter::cli
