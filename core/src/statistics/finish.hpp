#pragma once

#include <span>
#include <spotter/statistics/options.hpp>

#include "statistics/backend.hpp"

namespace spotter {

/// How many numbers a statistic has for each tensor; 0 for one that is a single number without an axis.
int length_of(Statistic statistic, const StatisticsOptions& options);

bool is_count(Statistic statistic);

/// Turns the record of a tensor with `size` elements into one statistic.
void finish(Statistic statistic, const double* record, std::int64_t size, const Request& request,
            const StatisticsOptions& options, std::span<double> result);

}  // namespace spotter
