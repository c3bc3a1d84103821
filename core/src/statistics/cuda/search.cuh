#pragma once

// Radix selection of many ranks at once: from cells to intervals of keys, and from those to narrower ones.

#include "statistics/cuda/summary.cuh"

namespace spotter::detail::statistics::gpu {

/// The ranks that one block selects together.
inline constexpr int batch_size = 64;

/// The cell of a finite value that is not -0. Magnitudes are rounded up, so zero has cell 0 to itself.
__device__ inline unsigned cell_of(float value) {
  return (__float_as_uint(value) + (1U << bits_in_cell) - 1) >> bits_in_cell;
}

/// What lies outside the range of float32 falls in the cells at its ends.
__device__ inline unsigned cell_of(double value) {
  return cell_of(__double2float_ru(fabs(value))) + (value < 0 ? cells / 2 : 0);
}

/// The cells in the order of their values.
__device__ inline int cell_at(int order) { return order < cells / 2 ? cells - 1 - order : order - cells / 2; }

/// The keys that a cell's values may have. The pivot is the outer end, where round and clipped numbers lie.
template <class T>
__device__ Interval interval_of_cell(int cell, const Summary& all) {
  const int magnitude = cell % (cells / 2);
  const auto bound = [](int magnitude) -> T { return __uint_as_float(magnitude << bits_in_cell); };
  if (cell == 0) return {key_of(T{0}), key_of(T{0}), key_of(T{0})};
  if (cell == magnitude) {
    const Count last = key_of(fmin(bound(magnitude), static_cast<T>(all.max)));
    return {max(Count{key_of(bound(magnitude - 1))} + 1, Count{key_of(static_cast<T>(all.min))}), last, last};
  }
  const Count first = key_of(fmax(-bound(magnitude), static_cast<T>(all.min)));
  return {first, min(Count{key_of(-bound(magnitude - 1))} - 1, Count{key_of(static_cast<T>(all.max))}), first};
}

/// An Interval as values, which are quicker to compare. They all have one sign, and none is zero.
template <class T>
struct Bounds {
  T low, high, pivot;
};

/// The state of a selection, in global or shared memory. The block calls each function together.
template <class T>
struct Search {
  /// In shared memory.
  Round& round;
  Target* targets;
  Bounds<T>* intervals;
  /// A value that the last round met in each interval, and most likely the commonest. Any value will do.
  T* witnesses;
  /// One for each target.
  double* results;
  int places;

  __device__ static T value(Count key) { return value_of<T>(static_cast<Key<T>>(key)); }

  __device__ void aim(int place, const Interval& interval, Count rank, Count count) const {
    const bool found = interval.first == interval.last;
    if (found) results[place] = value(interval.first);
    targets[place] = {interval, found ? 0 : count, rank, 0};
  }

  /// The nearest target before `place` that is not found yet, or -1. Targets that share an interval are never far
  /// apart.
  [[nodiscard]] __device__ int open_before(int place) const {
    for (int other = place - 1; other >= max(place - batch_size, 0); --other) {
      if (targets[other].count > 0) return other;
    }
    return -1;
  }

  /// Merges the targets' intervals, and chooses digits that fit `counters`. Returns the values in the intervals.
  __device__ Count plan_round(int counters, int rounds_left) const {
    __shared__ int widest;
    if (threadIdx.x == 0) widest = 0;
    __syncthreads();
    // One scan counts both the intervals, in the highest bits, and their values.
    constexpr Count one_interval = Count{1} << 52;
    Count sums = 0;
    for (int place = threadIdx.x; place - static_cast<int>(threadIdx.x) < places; place += block_threads) {
      // Ranks ascend, except that two fractions may want the same pair: 5, 6, 5, 6.
      const Count count = place < places ? targets[place].count : 0;
      const Interval own = count > 0 ? targets[place].interval : Interval{};
      const int previous = count > 0 ? open_before(place) : -1;
      const auto shares = [&](int other) { return other >= 0 && targets[other].interval.first == own.first; };
      const bool is_new = count > 0 && !shares(previous) && !shares(open_before(previous));
      Count total = 0;
      const Count before = sums + sum_before(is_new ? one_interval + count : 0, total);
      sums += total;
      if (is_new) {
        intervals[before / one_interval] = {value(own.first), value(own.last), value(own.pivot)};
        atomicMax(&widest, 64 - __clzll(own.last - own.first));
      }
      const bool steps_back = previous >= 0 && targets[previous].interval.first > own.first;
      const Count passed = (is_new ? 0 : count) + (steps_back ? targets[previous].count : 0);
      if (count > 0) targets[place].before = before % one_interval - passed;
    }
    const auto open = static_cast<int>(sums / one_interval);
    for (int index = open + threadIdx.x; index < padded(open); index += block_threads)
      intervals[index] = {not_a_number<T>};
    __syncthreads();
    if (threadIdx.x == 0) {
      const auto bits_to_fit = [&](int size) { return 31 - __clz(size / max(open, 1) - 2); };
      // Counters that fit in shared memory are best, as long as the rounds will then be enough.
      const int wanted = max(min(usual_digit_bits, bits_to_fit(cells)), (widest + rounds_left - 1) / rounds_left);
      const int bits = min(min(wanted, widest), bits_to_fit(counters));
      round = {.intervals = open, .padded = padded(open), .shift = widest - bits, .row = (1 << bits) + 2};
    }
    __syncthreads();
    return sums % one_interval;
  }

  /// Moves each target into the digit that holds it, given the round's counters.
  template <class CountOf>
  __device__ void narrow(CountOf count_of) const {
    const RankIndex index{round.intervals * round.row, count_of};
    for (int place = threadIdx.x; place < places; place += block_threads) {
      if (targets[place].count == 0) continue;
      const Target target = targets[place];
      const auto [first, last, pivot] = target.interval;
      const auto found = index.find(target.before + target.rank);
      // The pivot's digit has three counters: below it, at it and above it.
      const Count column = found.index % round.row;
      const Count at_pivot = ((pivot - first) >> round.shift) + 1;
      const Count low = first + ((column > at_pivot ? column - 2 : column) << round.shift);
      const Count high = low + min(last - low, (Count{1} << round.shift) - 1);
      Interval next{pivot, pivot, pivot};
      if (column < at_pivot) next = {low, min(high, pivot - 1), low};
      if (column > at_pivot) next = {max(low, pivot + 1), high, high};
      const Count witness = key_of(witnesses[found.index / round.row]);
      if (witness >= next.first && witness <= next.last) next.pivot = witness;
      aim(place, next, found.rank, found.count);
    }
    __syncthreads();
  }
};

__device__ inline SearchHead& search_head(const Work& work, const Job& job) {
  return *reinterpret_cast<SearchHead*>(work.scratch + job.search_offset);
}

/// A tensor's Search in global memory.
template <class T>
__device__ Search<T> search_of(const Work& work, const Job& job, Round& round) {
  auto* const targets = reinterpret_cast<Target*>(&search_head(work, job) + 1);
  auto* const intervals = reinterpret_cast<Bounds<T>*>(targets + work.places());
  return {round,
          targets,
          intervals,
          reinterpret_cast<T*>(intervals + work.padded_places),
          record_of(work, job) + RecordLayout::order(),
          work.places()};
}

/// Where a tile keeps its values.
template <class T>
__device__ T* kept_by(const Work& work, const Job& job, int tile) {
  return reinterpret_cast<T*>(work.scratch + job.kept_offset) + std::int64_t{tile - job.first_tile} * job.kept_capacity;
}

__device__ inline int bits_of(float value) { return __float_as_int(value); }
__device__ inline long long bits_of(double value) { return __double_as_longlong(value); }

/// A value, and where a round counts it if it lies inside an interval.
template <class T>
struct Placed {
  T value;
  unsigned counter;
  bool is_inside, is_pivot;
};

/// The block calls `visit(group)` with arrays of Placed for all values of the tile. `intervals` is in shared memory.
template <class T, int packs, class Visit>
__device__ void place_values(const Tile& tile, const Round& round, const Bounds<T>* intervals, T* witnesses,
                             Visit visit) {
  const int shift = round.shift;
  const int row = round.row;
  const int half = round.padded / 2;
  // A binary search for several values in step, with no branch.
  const auto find = [&]<int size>(const T(&values)[size], unsigned(&found)[size]) {
    const auto step = [&](int stride) {
      for (int i = 0; i < size; ++i) found[i] += (intervals + stride)[found[i]].low <= values[i] ? stride : 0;
    };
    step(half);
#pragma unroll 1
    for (int stride = half / 2; stride > 2; stride /= 2) step(stride);
    if (half > 2) step(2);
    if (half > 1) step(1);
  };
  // Boyer and Moore's vote for the majority, with a value from each group.
  T leader[1]{};
  int lead = 0;
  tile.for_each_group<T, packs>([&]<int size>(const T(&values)[size]) {
    unsigned found[size]{};
    Placed<T> group[size];
    T voter = 0;
    find(values, found);
    for (int i = 0; i < size; ++i) {
      const T value = values[i];
      const auto [low, high, pivot] = intervals[found[i]];
      // Within one sign, the distance between two keys is that between the values' bits.
      const Key<T> distance = abs(bits_of(value) - bits_of(low));
      const unsigned column = static_cast<unsigned>(distance >> shift) + (value < pivot ? 0 : value == pivot ? 1 : 2);
      group[i] = {value, found[i] * row + column, value >= low && value <= high, value == pivot};
      voter = group[i].is_inside ? value : voter;
    }
    visit(group);
    if (voter == 0) return;
    if (lead == 0) leader[0] = voter;
    lead += leader[0] == voter ? 1 : -1;
  });
  if (witnesses == nullptr || shift == 0 || leader[0] == 0) return;
  unsigned found[1]{};
  find(leader, found);
  witnesses[found[0]] = leader[0];
}

}  // namespace spotter::detail::statistics::gpu
