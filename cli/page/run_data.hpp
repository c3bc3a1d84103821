#pragma once

#include <spotter/reporters/report_reader.hpp>

#include "support/json.hpp"

namespace spotter::cli {

using namespace detail::support;

/// What the page draws of one report, thinned to about `bytes` of JSON.
Json run_data(const ReportReader& report, const std::string& name, double bytes);

}  // namespace spotter::cli
