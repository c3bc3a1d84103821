#pragma once

// The two kinds of comparison, and what they print alike.

#include <fmt/ranges.h>

#include "diff/options.hpp"
#include "inputs.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace spotter::cli {

/// The same result for programs and for people.
struct Comparison {
  bool differs = false;
  detail::support::Json json;
  std::string text;
};

/// Both throw ArgumentError if the two have nothing in common.
Comparison compare_reports(const ReportReader& a, const ReportReader& b, const DiffOptions& options);
Comparison compare_checkpoints(const Checkpoint& a, const Checkpoint& b, const DiffOptions& options,
                               std::string_view sort);

/// A line such as "HEADING: a, b, c and 7 more", or nothing for no names.
template <class Names>
std::string list_line(std::string_view heading, const Names& names) {
  constexpr std::size_t most = 6;
  std::vector<std::string> shown;
  for (auto name = names.begin(); name != names.end() && shown.size() < most; ++name) shown.push_back(printable(*name));
  if (shown.empty()) return {};
  return fmt::format("{}: {}{}\n", heading, fmt::join(shown, ", "),
                     names.size() > most ? fmt::format(" and {} more", names.size() - most) : "");
}

inline std::string tolerance_text(const DiffOptions& options) {
  return options.rtol > 0 ? fmt::format("within {}", options.rtol) : "exactly";
}

}  // namespace spotter::cli
