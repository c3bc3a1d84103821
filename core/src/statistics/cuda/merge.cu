#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "statistics/cuda/slots.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

using Count = unsigned long long;

/// The sums of both, on the smaller of their scales. A scale of infinity stands for no values.
__device__ RecordHead add(const RecordHead& a, const RecordHead& b) {
  const double scale = fmin(a.scale, b.scale);
  const double of_a = a.scale == scale ? 1 : scale / a.scale;
  const double of_b = b.scale == scale ? 1 : scale / b.scale;
  return {a.nans + b.nans,
          a.posinfs + b.posinfs,
          a.neginfs + b.neginfs,
          a.zeros + b.zeros,
          fmin(a.min, b.min),
          fmax(a.max, b.max),
          scale,
          0,
          a.sum * of_a + b.sum * of_b,
          a.squares * of_a * of_a + b.squares * of_b * of_b,
          a.magnitudes * of_a + b.magnitudes * of_b};
}

__device__ RecordHead as_head(const TileSummary& tile, double shift) {
  // A tile of nothing but zeros, about a shift of zero, has sums that suit any scale.
  const bool scaleless = tile.min > tile.max || (tile.min == 0 && tile.max == 0 && shift == 0);
  const auto real = [](int count) { return static_cast<double>(count); };
  return {real(tile.nans),
          real(tile.posinfs),
          real(tile.neginfs),
          real(tile.zeros),
          tile.min,
          tile.max,
          scaleless ? infinity<double> : tile.scale,
          0,
          tile.sum,
          tile.squares,
          tile.magnitudes};
}

/// Adds in a fixed order, so the moments are the same in every run.
__device__ void merge_tiles(const Work& work, const Job& job, RecordHead& head) {
  using Reduce = cub::BlockReduce<RecordHead, block_threads>;
  __shared__ Reduce::TempStorage storage;
  const auto tiles = static_cast<int>((job.input.size + tile_size - 1) / tile_size);
  const double shift = work.moments && tiles > 0 ? head.shift : 0;
  RecordHead total{.min = infinity<double>, .max = -infinity<double>, .scale = infinity<double>};
  for (int tile = threadIdx.x; tile < tiles; tile += block_threads) {
    total = add(total, as_head(work.summaries[job.first_tile + tile], shift));
  }
  if (tiles > 1) total = Reduce{storage}.Reduce(total, [](const auto& a, const auto& b) { return add(a, b); });
  __syncthreads();
  if (threadIdx.x == 0) {
    if (!is_finite(total.scale)) total.scale = 1;
    total.shift = shift * total.scale;
    head = total;
  }
  __syncthreads();
}

/// Turns counts into ranks, and gives room among the gathered values to each wanted step, while the room lasts.
__device__ void mark_slots(const Work& work, const Job& job, std::int64_t finite) {
  using Scan = cub::BlockScan<Count, block_threads>;
  constexpr int items = slots / block_threads;
  __shared__ Scan::TempStorage storage;
  __shared__ Count before[slots];
  __shared__ std::uint32_t marked[slots / 32];
  Search& search = work.searches[job.search];
  const int first = threadIdx.x * items;

  Count counts[items];
  Count sums[items];
  for (int item = 0; item < items; ++item) counts[item] = search.counts[first + item];
  Scan{storage}.ExclusiveSum(counts, sums);
  for (int item = 0; item < items; ++item) search.counts[first + item] = before[first + item] = sums[item];
  if (threadIdx.x == 0) search.counts[slots] = finite;
  if (threadIdx.x < slots / 32) marked[threadIdx.x] = 0;
  __syncthreads();

  for (int place = threadIdx.x; finite > 0 && place < 2 * work.layout.fractions; place += block_threads) {
    const int slot = slot_of_rank(before, wanted_rank(work, place, finite));
    if (is_step(slot)) atomicOr(&marked[slot / 32], 1U << slot % 32);
  }
  __syncthreads();

  for (int item = 0; item < items; ++item) counts[item] *= marked[(first + item) / 32] >> (first + item) % 32 & 1;
  __syncthreads();
  Scan{storage}.ExclusiveSum(counts, sums);
  for (int item = 0; item < items; ++item) {
    const int slot = first + item;
    if (counts[item] == 0) continue;
    search.cursors[slot] = sums[item];
    const bool fits = sums[item] + counts[item] <= static_cast<Count>(job.gathered_capacity);
    if (!fits) atomicAnd(&marked[slot / 32], ~(1U << slot % 32));
  }
  __syncthreads();
  if (threadIdx.x < slots / 32) search.marked[threadIdx.x] = marked[threadIdx.x];
}

__global__ void __launch_bounds__(block_threads) merge_kernel(const __grid_constant__ Work work) {
  const Job& job = work.jobs[blockIdx.x];
  RecordHead& head = head_of(work, blockIdx.x);
  merge_tiles(work, job, head);
  for (int count = work.layout.histogram() + threadIdx.x; count < work.layout.width(); count += block_threads) {
    record_of(work, blockIdx.x)[count] = 0;
  }
  if (has_search(job)) mark_slots(work, job, finite_count(head, job));
}

}  // namespace

void merge(const Work& work, const Stream& stream) {
  launch(merge_kernel, {static_cast<unsigned>(work.job_count), block_threads}, stream, work);
}

}  // namespace spotter::detail::statistics::gpu
