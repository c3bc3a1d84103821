#pragma once

#include "statistics/batch.hpp"

namespace spotter::detail::statistics {

/// Finds the order statistics and histograms of the sharded tensors; a collective call. On entry their records have
/// counts and extrema, and in place of each pair of order statistics, two values that it lies between.
///
/// Each round, every rank counts its values by their next digit in each open range, and one message adds those up for
/// all tensors. That takes at most 4 rounds for 32-bit keys, and 8 for 64-bit ones.
void search_shards(Communicator& ranks, const std::vector<RankTensor>& tensors, const Request& request,
                   const EngineOptions& engine, Records& whole);

}  // namespace spotter::detail::statistics
