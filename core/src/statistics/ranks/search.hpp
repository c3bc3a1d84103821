#pragma once

#include <span>

#include "statistics/batch.hpp"
#include "statistics/cpu/shards.hpp"

namespace spotter::detail::statistics {

/// Finds the order statistics and histograms of a job's sharded tensors. Its calls are collective.
class ShardSearch {
 public:
  /// Agrees with the other ranks on what the pass over each CPU shard is to keep, in one message.
  ShardSearch(Communicator& ranks, const std::vector<RankTensor>& tensors, const Request& request,
              const EngineOptions& options);

  /// For each tensor, what to give its pass. Null but for shards on the CPU.
  [[nodiscard]] std::vector<cpu::ShardNotes*> notes();

  /// On entry the records have counts and extrema, and in place of each pair of order statistics, two values that it
  /// lies between. Each round, every rank counts its values by their next digit in each open range, and one message
  /// adds those up for all tensors. That takes 4 rounds for 32-bit keys, and 8 for 64-bit ones. The first message
  /// also adds up `sums`, in place.
  void run(Records& whole, std::vector<double>& sums);

 private:
  [[nodiscard]] bool is_cpu_shard(std::size_t tensor) const;
  void on_workers(std::size_t count, const std::function<void(std::size_t, const cpu::ShardWorker&)>& task) const;

  Communicator& ranks_;
  const std::vector<RankTensor>& tensors_;
  const Request& request_;
  std::vector<cpu::ShardNotes> notes_;
  std::vector<cpu::ShardWorker> workers_;
};

}  // namespace spotter::detail::statistics
