#pragma once

// What the kernels of one statistics call share. Each kernel covers all tensors at once. In order:
//
//   start           measures small tensors whole; samples the others, and clears their counters
//   count_patterns  counts the bit patterns of 8-bit and 16-bit tensors
//   read_patterns   turns those counts into every statistic
//   scan            reads each tile of the rest once: sums, counts by cell, and a copy of the values in promising cells
//   merge           adds up the tiles, and finds the cell that holds each wanted rank
//   refine, narrow  a round of radix selection within those cells: over the copies, or over the tile where they fail
//   count_bins      counts histograms and exponents, on request
//
// The kernel that first reads a tile also hashes it, on request. Kernel boundaries are all that orders one block after
// another.

#include <algorithm>
#include <span>
#include <spotter/runtime/stream.hpp>

#include "statistics/backend.hpp"

namespace spotter::detail::statistics::gpu {

using Count = unsigned long long;

inline constexpr int block_threads = 512;

/// The elements that one block reads. Fewer would spend more on clearing its counters and adding them to the tensor's.
inline constexpr int tile_size = 65536;
inline constexpr int pattern_tile_size = 2 * tile_size;

/// A cell is a sixteenth of an octave of one sign: a float32 without its lowest bits.
inline constexpr int bits_in_cell = 19;
inline constexpr int cells = 1 << (32 - bits_in_cell);

/// Two rounds with digits this wide get from a cell to a float32.
inline constexpr int usual_digit_bits = 10;

/// The most counters that a tensor has: enough for the default percentiles of float64 in five rounds.
inline constexpr int most_counters = 1 << 17;

/// A sample costs a memory transaction for each value, and the share that is kept falls with its square root.
constexpr int sample_size(std::int64_t size) {
  return static_cast<int>(std::clamp<std::int64_t>(size / 64, 8192, 32768));
}

/// An Input, small enough to fetch for a tiny tensor.
struct Source {
  const void* data;
  const void* minus;
  /// Those of `data` and `minus`. Null if both are contiguous.
  const Layout* layouts;
  std::int64_t size;
  DType dtype;
};

enum class Method : std::uint8_t { grid, one_block, patterns };

/// One tensor, and its share of the scratch memory.
struct Job {
  Source source;
  Method method;
  int record, first_tile;
  int counters;
  /// The values that each tile may keep. A tile with more is read again instead.
  int kept_capacity;
  std::size_t counters_offset, search_offset, kept_offset;

  /// Whether a count can pass 32 bits. A second array of counters then takes the carries.
  [[nodiscard]] SPOTTER_HOST_DEVICE bool has_carries() const { return source.size >> 32 != 0; }
};

/// A RecordHead of part of a tensor.
struct Summary {
  double finite, posinfs, neginfs, zeros, min, max, scale, shift, sum, squares, magnitudes, cubes, fourths;
};

/// The keys from `first` to `last`. The pivot is a suspected tie among them, which gets a counter of its own.
struct Interval {
  Count first, last, pivot;
};

/// A wanted rank, and where it is known to be.
struct Target {
  Interval interval;
  /// The values in the interval, or 0 once the rank is found.
  Count count;
  /// Within the interval, and how many values the open intervals below it hold.
  Count rank, before;
};

/// What the next round of a tensor does.
struct Round {
  /// Those that are open, and so 0 once the tensor is done.
  int intervals, padded;
  /// Each interval has a row of counters: one for each digit `(key - first) >> shift`, and two more for the pivot.
  int shift, row;
  /// It only collects the intervals' values, for one block to finish.
  bool lists;
  /// A tile that is read again keeps the intervals' values.
  bool keeps;
  /// A rank lies in a cell that `scan` did not keep.
  bool missed;
};

/// A tensor's Target for each order statistic follows this, then its intervals, and then a witness for each of those.
struct alignas(8) SearchHead {
  Round round;
  unsigned listed;
  std::uint32_t kept_cells[cells / 32];
};

/// Intervals are padded to a power of two, for a binary search with no test of bounds.
constexpr int padded(int intervals) {
  int size = 2;
  while (size < intervals) size *= 2;
  return size;
}

/// Some consecutive jobs, and their tiles.
struct Part {
  int first_job, jobs, first_tile, tiles;
};

struct Work {
  /// In the order of their Methods.
  const Job* jobs;
  const int* job_of_tile;
  const double* fractions;
  /// For a fingerprint, those of each record.
  const Positions* positions;
  Part by_grid, by_patterns;
  /// The first tiles of `by_grid` hold floats, and the others doubles.
  int float_tiles;
  bool moments, kurtosis;
  RecordLayout layout;
  /// The room for a tensor's intervals.
  int padded_places;
  /// Of shared memory, for a block of `count_patterns`.
  int pattern_counters;

  /// What a Job's offsets count from.
  std::byte* scratch;
  /// For each tile that `scan` reads: its sums, and how many values it wanted to keep.
  Summary* summaries;
  unsigned* kept;
  double* records;

  /// The order statistics of a record.
  [[nodiscard]] SPOTTER_HOST_DEVICE int places() const { return 2 * layout.fractions; }
};

// Each queues one kernel, and `scan` one for each Real; the stream's device is current. `rounds_left` counts the round
// that a kernel prepares.
void start(const Work& work, const Stream& stream);
void count_patterns(const Work& work, const Stream& stream);
void read_patterns(const Work& work, const Stream& stream);
void scan(const Work& work, const Stream& stream);
void merge(const Work& work, int rounds_left, const Stream& stream);
void refine(const Work& work, const Stream& stream);
void narrow(const Work& work, int rounds_left, const Stream& stream);
void count_bins(const Work& work, const Stream& stream);

/// The shared memory that `count_patterns` would like for a dtype, in counters.
int pattern_counters_for(DType dtype);

struct ShardTile {
  std::int64_t shard, start;
};

/// The kernel of StatisticsBackend::count, with its tables in the device's memory.
void count_shards(const CountRequest* shards, const Window* windows, std::span<const ShardTile> tiles, int bins,
                  const TensorView& counters);

}  // namespace spotter::detail::statistics::gpu
