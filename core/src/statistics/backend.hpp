#pragma once

// What the engine asks of a device: to fill one record (see record.hpp) for each tensor of a batch.

#include <cstddef>
#include <memory>
#include <spotter/statistics/engine.hpp>
#include <vector>

#include "runtime/layout.hpp"
#include "statistics/record.hpp"

namespace spotter::detail::statistics {

namespace cpu {
struct ShardNotes;
}

/// A tensor's elements in the order that reads fastest: strides ascend and are not negative, so a transposed or
/// reversed tensor is contiguous. It may be empty, and is aligned only to one element.
struct Input {
  const void* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t size = 0;
  Layout layout;
  /// Null, or elements of the same dtype, which real_difference() subtracts position by position. The values are then
  /// of the dtype's Real. These strides may be negative.
  const void* minus = nullptr;
  Layout minus_layout;
  /// For a shard on the CPU whose percentiles are searched across ranks.
  cpu::ShardNotes* notes = nullptr;
  /// Set only for a fingerprint.
  Positions positions{};

  /// Throws ArgumentError if `minus` does not match.
  static Input of(const TensorView& view, const std::optional<TensorView>& minus = {});

  /// The `positions` of a tensor's Input. A Placement of one dimension is that of a piece of any shape, flattened.
  /// Throws ArgumentError if the piece does not fit its Placement.
  static Positions positions_of(const RankTensor& tensor);

  friend bool operator==(const Input&, const Input&) = default;
};

bool asks_for(const StatisticsOptions& options, Statistic statistic);

/// What to compute beside the counts and extrema, which every record has.
struct Request {
  bool moments = false;
  /// Percentiles divided by 100, ascending and distinct.
  std::vector<double> fractions;
  /// 0 for no histogram.
  int bins = 0;
  bool exponents = false;
  /// The moments go on to the fourth.
  bool kurtosis = false;
  bool fingerprint = false;

  /// Throws ArgumentError for options out of range.
  static Request of(const StatisticsOptions& options);

  [[nodiscard]] RecordLayout layout() const {
    return {static_cast<int>(fractions.size()), bins, exponents, fingerprint};
  }

  friend bool operator==(const Request&, const Request&) = default;
};

/// A request prepared for at least one input, all on one stream. It owns no input and reads none until it runs.
class DevicePlan {
 public:
  virtual ~DevicePlan() = default;

  /// With table_bytes(), at most a quarter of the inputs' bytes plus 48 MB, whatever the inputs hold.
  [[nodiscard]] virtual std::size_t scratch_bytes() const = 0;

  /// Device memory that the plan itself holds.
  [[nodiscard]] virtual std::size_t table_bytes() const { return 0; }

  /// Writes one record for each input. Both arguments are in the device's memory, aligned to 256 bytes, and hold
  /// anything on entry. On a GPU this only launches kernels: no allocation, copy from the host or wait.
  virtual void run(std::byte* scratch, double* records) = 0;

  /// The same on another stream of the device. The CPU has only one.
  virtual void run_on(const Stream&, std::byte* scratch, double* records) { run(scratch, records); }
};

struct CountRequest;
struct Window;

class StatisticsBackend {
 public:
  virtual ~StatisticsBackend() = default;

  /// May allocate and upload, but does not wait.
  [[nodiscard]] virtual std::unique_ptr<DevicePlan> prepare(const std::vector<Input>& inputs, const Request& request,
                                                            const Stream& stream, const EngineOptions& options) = 0;
};

class GpuStatisticsBackend : public StatisticsBackend {
 public:
  /// Adds to `counters`, which is float64 on the shards' stream. No shard is empty. Does not wait.
  virtual void count(const std::vector<CountRequest>& shards, const std::vector<Window>& windows,
                     const TensorView& counters) = 0;
};

/// Defined in cpu/.
StatisticsBackend& cpu_statistics();

/// From the CUDA module's `spotter_cuda_statistics`.
GpuStatisticsBackend& gpu_statistics();

}  // namespace spotter::detail::statistics
