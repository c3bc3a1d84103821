#include "statistics/bins.hpp"
#include "statistics/count_request.hpp"
#include "statistics/cuda/tiles.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

/// Adds to `totals` how many of the tile's values `counter_of` puts in each counter; it gives -1 for none.
template <class T, class CounterOf>
__device__ void count_tile(const Tile& tile, DType dtype, int counters, double* totals, CounterOf counter_of) {
  extern __shared__ unsigned counts[];
  for (int counter = threadIdx.x; counter < counters; counter += block_threads) counts[counter] = 0;
  __syncthreads();
  // Most values that a window counts lie below it, in its first counter.
  unsigned in_first = 0;
  for (std::int64_t position = tile.start + threadIdx.x; position < tile.start + tile.size; position += block_threads) {
    const int counter = counter_of(load<T>(tile.elements, dtype, offset_in(tile.layout, position)));
    in_first += counter == 0 ? 1 : 0;
    if (counter > 0) atomicAdd(&counts[counter], 1);
  }
  atomicAdd(&counts[0], in_first);
  __syncthreads();
  for (int counter = threadIdx.x; counter < counters; counter += block_threads) {
    if (counts[counter] > 0) atomicAdd(&totals[counter], static_cast<double>(counts[counter]));
  }
}

/// The tile is read once for each window, from the cache after the first.
__global__ void __launch_bounds__(block_threads)
    count_kernel(const CountRequest* shards, const Window* windows, const CountTile* tiles, double* counters) {
  const CountRequest& shard = shards[tiles[blockIdx.x].shard];
  const std::int64_t start = tiles[blockIdx.x].start;
  const Tile tile{shard.input.data, layout_of(shard.input), start,
                  static_cast<int>(min(shard.input.size - start, std::int64_t{tile_size}))};
  double* totals = counters + shard.first_counter;
  visit_real(shard.input.dtype, [&]<class T>(T) {
    for (int index = 0; index < shard.window_count; ++index, totals += Window::counters) {
      const Window window = windows[shard.first_window + index];
      const T low = value_of<T>(static_cast<Key<T>>(window.first));
      count_tile<T>(tile, shard.input.dtype, Window::counters, totals, [&](T value) {
        const int inside = window.counter_of(value);
        return value < low ? 0 : inside > 0 ? inside : -1;
      });
    }
    if (shard.bins == 0) return;
    const Bins bins{shard.min, shard.max, shard.bins};
    count_tile<T>(tile, shard.input.dtype, shard.bins, totals,
                  [&](T value) { return is_finite(value) ? bins.index(value) : -1; });
  });
}

}  // namespace

void count_shards(const CountRequest* shards, const Window* windows, std::span<const CountTile> tiles, int bins,
                  const TensorView& counters) {
  const std::size_t shared_bytes = std::max(bins, int{Window::counters}) * sizeof(unsigned);
  launch(count_kernel, {static_cast<unsigned>(tiles.size()), block_threads, shared_bytes}, counters.stream(), shards,
         windows, tiles.data(), counters.data<double>());
}

}  // namespace spotter::detail::statistics::gpu
