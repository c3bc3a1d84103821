#pragma once

#include <span>
#include <spotter/statistics/engine.hpp>
#include <vector>

namespace spotter {

/// A tensor whose channels are its slices along `dimension`. A scalar is one channel.
struct ChannelTensor {
  /// This rank's piece of it, or the whole.
  RankTensor tensor{};
  /// Counted from 0.
  std::size_t dimension = 0;
};

/// For each tensor, a Value of shape [3, channels]: the absmax and the RMS of each channel's finite values, NaN if it
/// has none, and the number of its other values. It reads each tensor once, in place, and does not wait for a GPU.
/// With several ranks it is a collective call that blocks, and every rank gets the channels of the whole tensors.
[[nodiscard]] SPOTTER_API std::vector<Value> measure_channels(Communicator& ranks,
                                                              const std::vector<ChannelTensor>& tensors,
                                                              EngineOptions options = {});

/// Ratios are the largest channel's figure over the median of all, and an index is that of the first such channel.
/// They leave out channels with no finite value, and without any other are NaN and -1.
struct ChannelSummary {
  /// The largest absmax over the median one.
  double absmax_ratio{};
  /// The channel with the largest absmax.
  std::int64_t absmax_index{};
  /// The largest RMS over the median one.
  double rms_ratio{};
  /// The channel with the largest RMS.
  std::int64_t rms_index{};
  /// The share of channels that hold only zeros.
  double dead{};
};

/// From the elements of one result of measure_channels().
SPOTTER_API ChannelSummary summarize_channels(std::span<const double> channels);

}  // namespace spotter
