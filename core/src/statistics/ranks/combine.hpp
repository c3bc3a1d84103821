#pragma once

// From each rank's records of what it holds to the records of a job's whole tensors.

#include "statistics/batch.hpp"

namespace spotter::detail::statistics {

/// What one rank reads: its shards, and its share of the replicated tensors. The others are left empty.
std::vector<RankTensor> share_of(Part part, const std::vector<RankTensor>& tensors);

/// A collective call. `own` are the records of share_of().
Records combine(Communicator& ranks, const std::vector<RankTensor>& tensors, Records own,
                const StatisticsOptions& options, const EngineOptions& engine);

}  // namespace spotter::detail::statistics
