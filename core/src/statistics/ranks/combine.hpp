#pragma once

// From each rank's records of what it holds to the records of a job's whole tensors.

#include <functional>

#include "statistics/batch.hpp"

namespace spotter::detail::statistics {

/// A collective call among several ranks. It has `compute` read this rank's shards, and its share of the replicated
/// tensors.
Records combine(Communicator& ranks, const std::vector<RankTensor>& tensors, const StatisticsOptions& options,
                const EngineOptions& engine, const std::function<Statistics(const Batch&)>& compute);

}  // namespace spotter::detail::statistics
