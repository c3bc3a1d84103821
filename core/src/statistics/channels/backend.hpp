#pragma once

// What measure_channels() asks of a device: three sums for each channel of each tensor.

#include <cmath>
#include <span>

#include "statistics/backend.hpp"

namespace spotter::detail::statistics {

/// Of some of a channel's values.
struct ChannelSums {
  double absmax = 0;
  /// Of the finite values times scale(), which is 1 for all that a float32 can hold, but for zeros.
  double squares = 0;
  double non_finite = 0;

  /// Keeps the squares of any float64 within range.
  [[nodiscard]] SPOTTER_HOST_DEVICE double scale() const {
    return absmax > 0x1p400 ? 0x1p-600 : absmax < 0x1p-400 ? 0x1p600 : 1;
  }

  SPOTTER_HOST_DEVICE void raise_absmax(double larger) {
    const double before = scale();
    absmax = larger;
    if (squares > 0 && scale() != before) squares = squares * (scale() / before) * (scale() / before);
  }

  SPOTTER_HOST_DEVICE void add(double value) {
    const double magnitude = fabs(value);
    if (!(magnitude <= absmax)) {
      if (!(magnitude < HUGE_VAL)) return void(++non_finite);
      raise_absmax(magnitude);
    }
    squares += (magnitude * scale()) * (magnitude * scale());
  }

  SPOTTER_HOST_DEVICE void add(ChannelSums other) {
    other.absmax > absmax ? raise_absmax(other.absmax) : other.raise_absmax(absmax);
    squares += other.squares;
    non_finite += other.non_finite;
  }
};

/// The sums of some channels, with each field in a row of its own.
struct ChannelTable {
  double* numbers;
  std::int64_t row;

  [[nodiscard]] SPOTTER_HOST_DEVICE ChannelSums get(std::int64_t channel) const {
    return {numbers[channel], numbers[row + channel], numbers[2 * row + channel]};
  }
  SPOTTER_HOST_DEVICE void set(std::int64_t channel, const ChannelSums& sums) const {
    numbers[channel] = sums.absmax;
    numbers[row + channel] = sums.squares;
    numbers[2 * row + channel] = sums.non_finite;
  }
};

/// A tensor that is not empty, and whose positions have the shape [outer, channels, inner].
struct ChannelJob {
  Input input;
  std::int64_t outer, channels, inner;
  /// Holds zeros at first.
  double* totals;

  /// So that threads can share them, a back end cuts each channel's values into slices, by the tensor's shape alone.
  /// The first slice's sums go to `totals`, and the others' here.
  std::int64_t slices = 1;
  double* partial = nullptr;

  [[nodiscard]] std::int64_t partial_size() const { return 3 * channels * (slices - 1); }

  [[nodiscard]] SPOTTER_HOST_DEVICE ChannelTable table(std::int64_t slice) const {
    return {slice == 0 ? totals : partial + 3 * channels * (slice - 1), channels};
  }

  SPOTTER_HOST_DEVICE void add_up_slices(std::int64_t channel) const {
    ChannelSums sums = table(0).get(channel);
    for (std::int64_t slice = 1; slice < slices; ++slice) sums.add(table(slice).get(channel));
    table(0).set(channel, sums);
  }
};

namespace cpu {
void sum_channels(std::span<ChannelJob> jobs, const EngineOptions& options);
}

/// From the CUDA module's `spotter_cuda_channels`.
class GpuChannelBackend {
 public:
  virtual ~GpuChannelBackend() = default;

  /// Does not wait.
  virtual void sum_channels(std::span<const ChannelJob> jobs, const Stream& stream) = 0;
};

}  // namespace spotter::detail::statistics
