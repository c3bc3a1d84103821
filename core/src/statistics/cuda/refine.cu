// The whole grid's half of a round of radix selection.

#include "statistics/cuda/search.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

/// Most tiles have only a few thousand kept values to read, so small blocks waste less.
constexpr int threads = 256;

/// Under the 64 KB that a block can have on compute capability 7.5.
constexpr int most_shared_bytes = 60 * 1024;

/// Dynamic shared memory holds the intervals, then as many of the round's counters as fit, and then a spare one.
SPOTTER_HOST_DEVICE int interval_bytes(const Work& work) { return work.padded_places * sizeof(Bounds<double>); }
SPOTTER_HOST_DEVICE int shared_counters(const Work& work) {
  return min(cells + 128, (most_shared_bytes - interval_bytes(work) - 4) / 512 * 128);
}

template <class T>
__device__ void refine_tile(const Work& work, const Job& job, Round& round) {
  __shared__ Source source;
  __shared__ unsigned kept_count;
  __shared__ bool reads_again;
  const Search<T> search = search_of<T>(work, job, round);
  Bounds<T>* const intervals = &dynamic_shared<Bounds<T>>();
  auto* const counts = &dynamic_shared<unsigned>() + interval_bytes(work) / sizeof(unsigned);
  const unsigned size = round.lists ? 0 : min((round.intervals * round.row + 127) / 128 * 128, shared_counters(work));
  T* const kept = kept_by<T>(work, job, blockIdx.x);
  for (int index = threadIdx.x; index < round.padded; index += threads) intervals[index] = search.intervals[index];
  clear(counts, size);
  if (threadIdx.x == 0) {
    const unsigned count = work.kept[blockIdx.x];
    reads_again = round.missed || count > static_cast<unsigned>(job.kept_capacity);
    source = reads_again ? job.source : Source{kept, nullptr, nullptr, count, dtype_of<T>};
    kept_count = 0;
  }
  __syncthreads();

  const Tile tile = Tile::of(source, reads_again ? std::int64_t{blockIdx.x - job.first_tile} * tile_size : 0);
  const Counters counters{work, job};
  if (round.lists) {
    unsigned* const listed = &search_head(work, job).listed;
    return place_values<T, 8 / pack_size<T>>(tile, round, intervals, nullptr, [&](const auto& group) {
      for (const Placed<T>& one : group) {
        if (one.is_inside) reinterpret_cast<T*>(counters.low)[atomicAdd(listed, 1)] = one.value;
      }
    });
  }
  const bool all_shared = round.intervals * round.row <= size;
  const bool keeps = reads_again && round.keeps;
  place_values<T, 8 / pack_size<T>>(tile, round, intervals, search.witnesses, [&](const auto& group) {
    if (all_shared) {
      // The spare counter saves a branch.
      for (const Placed<T>& one : group) atomicAdd(&counts[one.is_inside ? one.counter : size], 1);
    } else {
      for (const Placed<T>& one : group) {
        if (one.is_inside) one.counter < size ? void(atomicAdd(&counts[one.counter], 1)) : counters.add(one.counter, 1);
      }
    }
    if (!keeps) return;
    for (const Placed<T>& one : group) {
      if (!one.is_inside || one.is_pivot) continue;
      if (const int place = atomicAdd(&kept_count, 1); place < job.kept_capacity) kept[place] = one.value;
    }
  });
  __syncthreads();
  counters.add_all(counts, size);
  if (threadIdx.x == 0 && reads_again) work.kept[blockIdx.x] = keeps ? kept_count : job.kept_capacity + 1;
}

__global__ void __launch_bounds__(threads, 3) refine_kernel(const __grid_constant__ Work work) {
  const Job& job = job_of_tile(work, blockIdx.x);
  Round& round = fetch<Round>([&] { return &search_head(work, job).round; });
  if (round.intervals > 0) visit_real(job.source.dtype, [&]<class T>(T) { refine_tile<T>(work, job, round); });
}

}  // namespace

void refine(const Work& work, const Stream& stream) {
  const std::size_t bytes = interval_bytes(work) + (shared_counters(work) + 1) * sizeof(unsigned);
  launch_large(refine_kernel, {static_cast<unsigned>(work.by_grid.tiles), threads, bytes}, most_shared_bytes, stream,
               work);
}

}  // namespace spotter::detail::statistics::gpu
