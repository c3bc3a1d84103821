// Counts that need a tensor's extrema first: histograms and exponents, and the windows of a shard.

#include "statistics/bins.hpp"
#include "statistics/count_request.hpp"
#include "statistics/cuda/counters.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

constexpr int threads = 256;

/// Adds to `size` totals what `count(value, counts)` counts of the tile's values in shared memory.
template <class T, class CountValue>
__device__ void count_tile(const Tile& tile, int size, double* totals, CountValue count) {
  unsigned* const counts = &dynamic_shared<unsigned>();
  clear(counts, size);
  __syncthreads();
  tile.for_each_group<T, 1>([&](const auto& values) {
#pragma unroll
    for (const T value : values) count(value, counts);
  });
  __syncthreads();
  // Whole numbers add exactly, so the order of these atomics cannot change the result.
  for (int index = threadIdx.x; index < size; index += threads) {
    if (counts[index] > 0) atomicAdd(&totals[index], static_cast<double>(counts[index]));
  }
  __syncthreads();
}

__global__ void __launch_bounds__(threads, 4) bins_kernel(const __grid_constant__ Work work) {
  const Job& job = job_of_tile(work, blockIdx.x);
  const RecordHead& head = fetch<RecordHead>([&] { return record_of(work, job); });
  if (head.min > head.max) return;
  const RecordLayout layout = work.layout;
  const Bins bins{head.min, head.max, max(layout.bins, 1)};
  const Tile tile = Tile::of(job.source, std::int64_t{blockIdx.x - job.first_tile} * tile_size);
  double* const totals = record_of(work, job) + layout.histogram();
  visit_real(job.source.dtype, [&]<class T>(T) {
    count_tile<T>(tile, layout.hash() - layout.histogram(), totals, [&](T value, unsigned* counts) {
      if (!is_finite(value)) return;
      if (layout.bins > 0) atomicAdd(&counts[bins.index(value)], 1);
      if (layout.has_exponents && value != 0) atomicAdd(&counts[layout.bins + exponent_class(value)], 1);
    });
  });
}

/// The tile is read once for each window, from the cache after the first.
__global__ void __launch_bounds__(threads, 4)
    shards_kernel(const CountRequest* shards, const Window* windows, const ShardTile* tiles, double* counters) {
  const ShardTile& place = fetch<ShardTile>([&] { return tiles + blockIdx.x; });
  const CountRequest& shard = fetch<CountRequest>([&] { return shards + place.shard; });
  const Input& input = shard.input;
  __shared__ alignas(Layout) std::byte copies[2 * sizeof(Layout)];
  auto* const layouts = reinterpret_cast<Layout*>(copies);
  if (threadIdx.x < 2) layouts[threadIdx.x] = threadIdx.x == 0 ? input.layout : input.minus_layout;
  const bool contiguous = input.layout.contiguous() && input.minus_layout.contiguous();
  const Source source{input.data, input.minus, contiguous ? nullptr : layouts, input.size, input.dtype};
  const Tile tile = Tile::of(source, place.start);  // count_tile() waits before it reads.
  double* totals = counters + shard.first_counter;
  visit_real(input.dtype, [&]<class T>(T) {
    for (int index = 0; index < shard.window_count; ++index, totals += Window::counters) {
      const Window window = fetch<Window>([&] { return windows + shard.first_window + index; });
      const T low = value_of<T>(static_cast<Key<T>>(window.first));
      // Most values that a window counts lie below it.
      unsigned below = 0;
      count_tile<T>(tile, Window::counters, totals, [&](T value, unsigned* counts) {
        below += value < low ? 1 : 0;
        if (const int inside = window.counter_of(value); inside > 0 && value >= low) atomicAdd(&counts[inside], 1);
      });
      below = warp_reduce(below);
      if (lane() == 0) atomicAdd(totals, static_cast<double>(below));
    }
    if (shard.bins == 0) return;
    const Bins bins{shard.min, shard.max, shard.bins};
    count_tile<T>(tile, shard.bins, totals, [&](T value, unsigned* counts) {
      if (is_finite(value)) atomicAdd(&counts[bins.index(value)], 1);
    });
  });
}

/// With the three that clear() may add.
std::size_t bytes_for(int counters) { return (counters + 3) * sizeof(unsigned); }

}  // namespace

void count_bins(const Work& work, const Stream& stream) {
  const std::size_t bytes = bytes_for(work.layout.hash() - work.layout.histogram());
  launch(bins_kernel, {static_cast<unsigned>(work.by_patterns.first_tile), threads, bytes}, stream, work);
}

void count_shards(const CountRequest* shards, const Window* windows, std::span<const ShardTile> tiles, int bins,
                  const TensorView& counters) {
  const Grid grid{static_cast<unsigned>(tiles.size()), threads, bytes_for(std::max(bins, int{Window::counters}))};
  launch(shards_kernel, grid, counters.stream(), shards, windows, tiles.data(), counters.data<double>());
}

}  // namespace spotter::detail::statistics::gpu
