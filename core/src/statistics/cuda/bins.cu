#include "statistics/bins.hpp"
#include "statistics/cuda/tiles.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

__global__ void __launch_bounds__(block_threads) bins_kernel(const __grid_constant__ Work work) {
  extern __shared__ unsigned counts[];
  const int index = work.job_of_tile[blockIdx.x];
  const Job& job = work.jobs[index];
  const RecordHead& head = head_of(work, index);
  if (finite_count(head, job) == 0) return;
  const RecordLayout layout = work.layout;
  const int counters = layout.width() - layout.histogram();
  for (int counter = threadIdx.x; counter < counters; counter += block_threads) counts[counter] = 0;
  __syncthreads();

  const Bins bins{head.min, head.max, max(layout.bins, 1)};
  const Tile tile = Tile::of(job, blockIdx.x);
  visit_real(job.input.dtype, [&]<class T>(T) {
    for (std::int64_t position = tile.start + threadIdx.x; position < tile.start + tile.size;
         position += block_threads) {
      const T x = load<T>(tile.elements, job.input.dtype, offset_in(tile.layout, position));
      if (!is_finite(x)) continue;
      if (layout.bins > 0) atomicAdd(&counts[bins.index(x)], 1);
      if (layout.has_exponents && x != 0) atomicAdd(&counts[layout.bins + exponent_class(x)], 1);
    }
  });
  __syncthreads();

  // Whole numbers add exactly, so the order of these atomics cannot change the result.
  double* const totals = record_of(work, index) + layout.histogram();
  for (int counter = threadIdx.x; counter < counters; counter += block_threads) {
    if (counts[counter] > 0) atomicAdd(&totals[counter], static_cast<double>(counts[counter]));
  }
}

}  // namespace

void count_bins(const Work& work, const Stream& stream) {
  const std::size_t shared_bytes = (work.layout.width() - work.layout.histogram()) * sizeof(unsigned);
  launch(bins_kernel, {static_cast<unsigned>(work.tile_count), block_threads, shared_bytes}, stream, work);
}

}  // namespace spotter::detail::statistics::gpu
