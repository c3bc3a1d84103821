#pragma once

// What lets the CPU read a shard only once. The ranks agree on ranges before the pass, and the search across ranks
// then counts only what the pass kept.

#include <atomic>
#include <optional>
#include <vector>

#include "statistics/cpu/narrow_types.hpp"

namespace spotter::detail::statistics::cpu {

/// All of a shard's values within some ranges, and how many lie below each.
struct Excerpt {
  struct Part {
    Range range;
    /// The values below the range that are in neither `values` nor `ties`, minus infinity included.
    std::int64_t dropped_below;
  };

  /// Ascending and apart.
  std::vector<Part> parts{};
  /// In no particular order. They need not be finite, or lie in a part.
  Input values{};
  std::vector<ValueCounts> ties{};
  /// Whether `values` may be overwritten.
  bool is_copy = false;
  /// Holds `values`, unless the shard or the engine's scratch does.
  Tensor memory{};

  /// The part that covers a range, or null.
  [[nodiscard]] const Part* find(Range range) const;

  static Excerpt whole(const Input& shard) { return {.parts = {{everything, 0}}, .values = shard}; }

  /// Of a reader's candidates after filter_pass(), copied to `memory`.
  template <class T>
  static Excerpt of(const Reader<T>& reader, const Filter<T>& filter, const Tally& tally, void* memory);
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

  /// Leaves only what lies in the ranges, which its parts cover, if that is much less.
  void narrow(Excerpt& excerpt, const std::vector<Range>& ranges) const;

  /// Adds to the counters of windows that the excerpt's parts cover.
  void count(const Excerpt& excerpt, std::span<const CountedWindow> windows, double* counters) const;

  /// Adds to the counts of a histogram of the whole tensor.
  void count_bins(const Input& shard, const Bins& bins, std::span<double> counts) const;

 private:
  Tensor memory_;
  Workers workers_{};
};

}  // namespace spotter::detail::statistics::cpu
