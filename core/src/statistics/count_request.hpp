#pragma once

// Counts that add up over the shards of a tensor: by radix digit within a window of keys, and by histogram bin.

#include "statistics/backend.hpp"
#include "statistics/keys.hpp"

namespace spotter::detail::statistics {

/// The keys from `first` to `last`, in at most `digits` equal steps. Both zeros have the key of +0.
struct Window {
  static constexpr int digit_bits = 8;
  static constexpr int digits = 1 << digit_bits;
  /// The first counts what lies below the window, minus infinity included.
  static constexpr int counters = 1 + digits;

  std::uint64_t first, last;
  int shift;

  /// The counter of a value that does not lie below, or 0 if it lies above or is NaN.
  template <class T>
  [[nodiscard]] SPOTTER_HOST_DEVICE int counter_of(T value) const {
    const std::uint64_t key = key_of<T>(value == 0 ? 0 : value);
    return key >= first && key <= last ? 1 + static_cast<int>((key - first) >> shift) : 0;
  }

  friend bool operator==(const Window&, const Window&) = default;
};

/// What to count in one shard. Its counters are those of each window, and then the bins.
struct CountRequest {
  Input input;
  int first_window, window_count;
  int bins;
  /// Of the whole tensor, for the bins.
  double min, max;
  std::size_t first_counter;
};

}  // namespace spotter::detail::statistics
