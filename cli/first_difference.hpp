#pragma once

// Where two runs part. docs/comparing.md has the rules.

#include <optional>
#include <spotter/reporters/report_reader.hpp>
#include <string>

namespace spotter::cli {

struct Difference {
  std::int64_t iteration = 0;
  /// As the first report names them. The tensor is empty for a key without labels, such as "main/loss".
  std::string tensor{}, key{};
  double a = 0, b = 0;
};

/// The first cell, in the order of cause, that is not exactly equal. Absent if the reports agree or have nothing in
/// common. Reads in blocks, and throws FileError for damage.
std::optional<Difference> first_difference(const ReportReader& a, const ReportReader& b);

}  // namespace spotter::cli
