#pragma once

// What the kernels of one statistics call share. In order, each over all tensors at once:
//
//   sample  sorts a sample of each tensor and chooses brackets; a small tensor is its own sample, and is done
//   scan    reads each tile once: moments, counts by slot, and a copy of the values inside the brackets
//   merge   adds up the tiles, and marks the slots that hold a wanted rank
//   gather  collects the values of those slots from the copies
//   select  finds each rank among the values of its slot
//   bins    counts histograms and exponents, on request
//
// Kernel boundaries are all that orders one block after another.

#include <spotter/runtime/stream.hpp>

#include "statistics/backend.hpp"
#include "statistics/sampling.hpp"

namespace spotter::detail::statistics::gpu {

/// The elements that one block scans. Fewer would spend more on adding each block's slot counts to the tensor's.
inline constexpr int tile_size = 32768;

/// Slots are ranges of values, in order. A class has one for values that equal the bracket's lower end, equal steps
/// across the bracket, one for its upper end, and one for the gap up to the next bracket.
inline constexpr int slots_in_class = 256;
inline constexpr int slots = classes * slots_in_class;

/// How a tensor's order statistics are found.
enum class Method : std::uint8_t {
  none,
  sort,      ///< The tensor is no larger than a sample.
  brackets,  ///< One read.
  eighths,   ///< Two reads, where brackets would hold too much: each class is an eighth of the values, with no gap.
  direct,    ///< `select` reads the tensor itself, for each rank. For mid-sized tensors once the Searches run out.
};

/// One tensor, and its share of the scratch memory.
struct Job {
  Input input;
  Method method;
  int first_tile;
  /// Of its Search, for `brackets` and `eighths`.
  int search;
  /// Elements that each tile may keep. A tile with more in the brackets is read again instead.
  int kept_capacity;
  std::size_t kept_offset;
  std::size_t gathered_offset;
  std::int64_t gathered_capacity;
};

template <class T>
struct alignas(4 * sizeof(T)) Bracket {
  T lo, hi;
  /// A value's step is (x - origin) * density.
  T origin, density;
};

struct Search {
  union {
    Bracket<float> narrow[classes];
    Bracket<double> wide[classes];
  };
  /// After `scan`, the values in each slot; after `merge`, those before it.
  unsigned long long counts[slots + 1];
  /// Where the next value of a marked slot goes among the gathered.
  unsigned long long cursors[slots];
  std::uint32_t marked[slots / 32];
};

/// What `scan` learns of one tile, with sums as in RecordHead.
struct TileSummary {
  double sum, squares, magnitudes, scale, min, max;
  int nans, posinfs, neginfs, zeros, kept;
};

struct Work {
  const Job* jobs;
  const int* job_of_tile;
  /// The jobs whose ranks `select` finds.
  const int* selecting_jobs;
  const double* fractions;
  int job_count, tile_count, selecting_count;
  /// Of Method::brackets, in a sample that is all finite.
  SampleRange ranges[classes];
  int range_count;
  bool moments;
  RecordLayout layout;

  Search* searches;
  TileSummary* summaries;
  /// What a Job's offsets count from.
  std::byte* buffers;
  double* records;
};

// Each queues one kernel; the stream's device is current.
void sample(const Work& work, const Stream& stream);
void scan(const Work& work, const Stream& stream);
void merge(const Work& work, const Stream& stream);
void gather(const Work& work, const Stream& stream);
void select(const Work& work, const Stream& stream);
void count_bins(const Work& work, const Stream& stream);

struct CountTile {
  std::int64_t shard, start;
};

/// The kernel of StatisticsBackend::count, with its tables in the device's memory.
void count_shards(const CountRequest* shards, const Window* windows, std::span<const CountTile> tiles, int bins,
                  const TensorView& counters);

}  // namespace spotter::detail::statistics::gpu
