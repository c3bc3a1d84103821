#pragma once

// What lets the CPU read a shard only once. The ranks agree on ranges before the pass, and the search across ranks
// then counts only what the pass kept.

#include <atomic>
#include <optional>
#include <vector>

#include "statistics/cpu/brackets.hpp"
#include "statistics/cpu/narrow_types.hpp"

namespace spotter::detail::statistics::cpu {

/// All of a shard's values within some ranges, and how many lie below each.
struct Excerpt {
  struct Part {
    Range range;
    /// The values below the range that are neither among `values` nor ties, minus infinity included.
    std::int64_t dropped_below;
    /// In no particular order. They need not be finite, or lie in the range.
    Input values{};
    /// Whether they may be overwritten.
    bool is_copy = false;
    /// Further values, which need not lie in the range either.
    std::vector<ValueCounts> ties{};
  };

  /// Ascending and apart.
  std::vector<Part> parts{};
  /// Holds values, where neither the shard nor the engine's scratch does.
  Tensor memory{};

  static Excerpt whole(const Input& shard) { return {.parts = {{everything, 0, shard}}}; }

  [[nodiscard]] bool covers(Range range) const;

  /// Appends a part for each segment of `source`, which it copies to `target`.
  template <class T>
  void add(const Filter<T>& filter, const Tally& tally, std::span<const Segment<T>> segments, const Part& source,
           void* target);
};

/// What passes between the search across ranks and the pass over one shard.
struct ShardNotes {
  /// As from sample_ranges(), but wide enough for every rank's shard. None if the pass should choose for itself.
  std::vector<Range> ranges;
  /// Left by the pass if there was room. It is valid until the engine's next call.
  std::optional<Excerpt> excerpt;
};

/// Scratch memory for excerpts, shared by all threads.
class ExcerptRoom {
 public:
  explicit ExcerptRoom(std::span<std::byte> memory) : memory_{memory} {}

  /// Null once it runs out.
  void* take(std::size_t bytes) {
    bytes = (bytes / 64 + 1) * 64;
    const std::size_t start = used_.fetch_add(bytes);
    return start + bytes <= memory_.size() ? &memory_[start] : nullptr;
  }

 private:
  std::span<std::byte> memory_;
  std::atomic<std::size_t> used_ = 0;
};

/// A window, as values too, and the place of its counters in a message.
struct CountedWindow {
  Window window;
  Range range;
  std::size_t first_counter;
};

/// Memory for one thread to work on shards of up to `largest` bytes, outside a plan.
class ShardWorker {
 public:
  explicit ShardWorker(std::size_t largest);

  /// As sample_ranges().
  [[nodiscard]] std::vector<Range> sample(const Input& shard, std::span<const double> fractions) const;

  /// Adds to the counters of windows that the excerpt covers, and leaves little else in it.
  void count(Excerpt& excerpt, std::span<const CountedWindow> windows, double* counters) const;

  /// Adds to the counts of a histogram of the whole tensor.
  void count_bins(const Input& shard, const Bins& bins, std::span<double> counts) const;

 private:
  Tensor memory_;
  Workers workers_{};
};

}  // namespace spotter::detail::statistics::cpu
