#pragma once

// All statistics of a small tensor, or the last steps for a large one, by one block in its shared memory.

#include "statistics/cuda/search.cuh"

namespace spotter::detail::statistics::gpu {

/// The rank of an order statistic that is known already.
inline constexpr Count not_wanted = ~Count{0};

/// Under the 64 KB that a block can have on compute capability 7.5.
struct BlockMemory {
  static constexpr int list_bytes = 16384;

  unsigned counts[cells];
  alignas(8) std::byte list[list_bytes];
  Target targets[batch_size];
  Bounds<double> intervals[batch_size];
  double witnesses[batch_size];
  Round round;
  unsigned listed;
};

/// Keys in shared memory, as many as fit.
template <class T>
struct KeyList {
  static constexpr int capacity = BlockMemory::list_bytes / sizeof(T);
  Key<T>* keys;
  unsigned& size;

  __device__ void push(T value) const {
    if (const unsigned place = atomicAdd(&size, 1); place < capacity) keys[place] = key_of(value);
  }

  /// A bitonic sort, whose cost follows the size. CUB's would cost as much for ten keys as for thousands.
  __device__ void sort() const {
    const int count = size;
    const auto order_pairs = [&](int span, int partner_bits) {
      for (int pair = threadIdx.x; pair + (pair & -span) < count; pair += block_threads) {
        const int low = pair + (pair & -span);
        const int high = low ^ partner_bits;
        if (high < count && keys[high] < keys[low]) cuda::std::swap(keys[low], keys[high]);
      }
      __syncthreads();
    };
    for (int run = 1; run < count; run *= 2) {
      order_pairs(run, 2 * run - 1);
      for (int span = run / 2; span > 0; span /= 2) order_pairs(span, span);
    }
  }

  /// Once sorted: the value of this rank among the keys from `first` on.
  [[nodiscard]] __device__ T value(Count first, Count rank) const {
    int below = 0;
    for (int stride = capacity / 2; stride > 0; stride /= 2) {
      if (below + stride <= size && keys[below + stride - 1] < first) below += stride;
    }
    return value_of<T>(keys[below + rank]);
  }
};

/// Reads the tile once for each round, until the values in the intervals are few enough to sort.
template <class T>
__device__ void run_rounds(const Tile& tile, const Search<T>& search, const KeyList<T>& list, unsigned* counts) {
  while (search.plan_round(cells, key_bits<T>) > 0) {
    clear(counts, search.round.intervals * search.round.row);
    if (threadIdx.x == 0) list.size = 0;
    __syncthreads();
    place_values<T, 2>(tile, search.round, search.intervals, search.witnesses, [&](const auto& group) {
      for (const Placed<T>& one : group) {
        if (one.is_inside) atomicAdd(&counts[one.counter], 1);
        if (one.is_inside && !one.is_pivot) list.push(one.value);
      }
    });
    search.narrow([&](int index) { return counts[index]; });
    if (list.size > list.capacity) continue;
    list.sort();
    if (const int place = threadIdx.x; place < search.places && search.targets[place].count > 0) {
      search.results[place] = list.value(search.targets[place].interval.first, search.targets[place].rank);
    }
    return;
  }
}

/// Sets `results[place]` to the value of rank `rank_of(place, finite)`. The source has fewer than 2^31 values.
template <class T, class RankOf, class Hash = NoHasher>
__device__ const Summary& measure_in_block(const Source& source, int places, RankOf rank_of, double* results,
                                           bool moments = false, bool kurtosis = false, Hash&& hasher = {}) {
  BlockMemory& memory = dynamic_shared<BlockMemory>();
  const Tile tile{source, 0, static_cast<int>(source.size)};
  const KeyList<T> list{reinterpret_cast<Key<T>*>(memory.list), memory.listed};
  const bool sorts = tile.size <= list.capacity;
  for (int first = 0;; first += batch_size) {
    __syncthreads();
    if (!sorts) clear(memory.counts, cells);
    if (threadIdx.x == 0) list.size = 0;
    __syncthreads();
    Totals<T> totals{kurtosis};
    add_tile<2>(totals, hasher, tile, moments, [&](const auto& values, auto counts) {
      for (const T value : values) {
        totals.zeros += value == 0 ? 1 : 0;
        if (places == 0 || !counts(value)) continue;
        sorts ? list.push(value) : void(atomicAdd(&memory.counts[cell_of(value)], 1));
      }
    });
    hasher.finish();
    give_for_warp(totals.of_warp());
    const Summary& all = combine_warps();
    if (places == 0 || all.finite == 0) return all;
    if (sorts) {
      list.sort();
      for (int place = threadIdx.x; place < places; place += block_threads) {
        if (const Count rank = rank_of(place, all.finite); rank != not_wanted) results[place] = list.value(0, rank);
      }
      return all;
    }

    const Search<T> search{memory.round,
                           memory.targets,
                           reinterpret_cast<Bounds<T>*>(memory.intervals),
                           reinterpret_cast<T*>(memory.witnesses),
                           results + first,
                           min(places - first, batch_size)};
    const RankIndex index{cells, [&](int order) { return memory.counts[cell_at(order)]; }};
    if (const int place = threadIdx.x; place < search.places) {
      search.targets[place].count = 0;
      if (const Count rank = rank_of(first + place, all.finite); rank != not_wanted) {
        const auto found = index.find(rank);
        search.aim(place, interval_of_cell<T>(cell_at(found.index), all), found.rank, found.count);
      }
    }
    run_rounds(tile, search, list, memory.counts);
    if (first + batch_size >= places) return all;
  }
}

}  // namespace spotter::detail::statistics::gpu
