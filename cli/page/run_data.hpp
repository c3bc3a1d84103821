#pragma once

#include <spotter/reporters/report_reader.hpp>

#include "support/json.hpp"

namespace spotter::cli {

using namespace detail::support;

struct RunRequest {
  std::string name;
  /// Of JSON, about.
  double bytes;
  /// Shell patterns for the tensors to keep; none keeps all.
  std::vector<std::string> include;
  /// Iterations that thinning should leave as they are, beside those of the first findings.
  std::vector<std::int64_t> marks;
};

/// What the page draws of one report.
Json run_data(const ReportReader& report, RunRequest request);

}  // namespace spotter::cli
