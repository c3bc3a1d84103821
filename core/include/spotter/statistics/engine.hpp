#pragma once

#include <memory>
#include <optional>
#include <spotter/runtime/communicator.hpp>
#include <spotter/runtime/tensor.hpp>
#include <spotter/statistics/results.hpp>
#include <vector>

namespace spotter {

/// What an engine may use of the machine.
struct EngineOptions {
  /// The most CPU threads that one call uses; 0 is one for each core that the process may run on. Results do not
  /// depend on it.
  int threads = 0;
};

/// What one rank has of a tensor.
struct RankTensor {
  /// This rank's piece if `sharded`, and otherwise the whole.
  TensorView values{};
  /// Each rank has its own piece, of any size or none. Otherwise every rank has the same whole.
  bool sharded = false;
  /// If given, the statistics are those of `difference(values, *minus)`, which is never stored. It has the shape, dtype
  /// and stream of `values`.
  std::optional<TensorView> minus{};
  /// For a sharded one. Without it, the ranks' pieces follow each other along the first dimension.
  std::optional<Placement> placement{};
};

/// Computes exact statistics of many tensors at once. Keep one for repeated calls: it reuses its scratch memory and
/// the tables that it uploads. One thread at a time may use it.
class SPOTTER_API StatisticsEngine {
 public:
  /// No scratch memory is taken before the first call.
  explicit StatisticsEngine(EngineOptions options = {});
  /// Takes over the scratch memory. The source may then only be destroyed or assigned to.
  StatisticsEngine(StatisticsEngine&&) noexcept;
  /// Frees its own scratch memory, and takes over the other's.
  StatisticsEngine& operator=(StatisticsEngine&&) noexcept;
  ~StatisticsEngine();

  /// Reads each tensor in place, on its own stream; dtypes, layouts and devices may be mixed. Tensors on the CPU
  /// are done on return. For those on a GPU the work is only queued.
  [[nodiscard]] Statistics compute(const std::vector<TensorView>& tensors, const StatisticsOptions& options = {});

  /// The statistics of the whole tensors of a job, the same on every rank. It is a collective call, and with more than
  /// one rank it blocks. Each replicated tensor is read by one rank, and shards exchange only counts.
  [[nodiscard]] Statistics compute(Communicator& ranks, const std::vector<RankTensor>& tensors,
                                   const StatisticsOptions& options = {});

  /// The scratch memory held, on all devices: at most a quarter of the largest call's bytes plus 64 MB a stream.
  [[nodiscard]] std::size_t scratch_bytes() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// One statistics call, prepared for fixed tensors, with scratch and output memory of its own. It keeps the views.
class SPOTTER_API StatisticsPlan {
 public:
  /// Allocates all that run() needs. The tensors' memory must stay in place for as long as the plan is used.
  explicit StatisticsPlan(std::vector<TensorView> tensors, const StatisticsOptions& options = {},
                          EngineOptions engine = {});
  /// Takes over the views and the memory. The source may then only be destroyed or assigned to.
  StatisticsPlan(StatisticsPlan&&) noexcept;
  /// Frees its own memory, and takes over the other's.
  StatisticsPlan& operator=(StatisticsPlan&&) noexcept;
  ~StatisticsPlan();

  /// Computes the statistics of what the tensors now hold, each on its own stream. On a GPU it only launches kernels,
  /// so it can be captured in a CUDA graph, which the plan must then outlive. It throws ArgumentError if this thread is
  /// capturing a graph that would leave out some of the tensors.
  void run();

  /// The same on `stream`, which is of the tensors' device and may be the one that is being captured. Outside a capture
  /// the work keeps its place in each tensor's own stream too. A captured stream must outlive the plan.
  void run(const Stream& stream);

  /// Queues the copy of the latest run's results, or the latest replay's on the captured stream. Does not block.
  [[nodiscard]] Statistics results() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
