#include <cub/block/block_scan.cuh>

#include "statistics/cuda/slots.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

using Count = unsigned long long;

/// One digit for each thread.
constexpr int digit_bits = 8;
static_assert(1 << digit_bits == block_threads);

/// Elements of a job's dtype: the tensor itself, or the contiguous values of one slot.
struct Source {
  const void* elements;
  const Layout* layout;
  std::int64_t start;
  std::int64_t size;
};

/// How many of the finite values whose keys start with `prefix` have this thread's digit at `shift`.
template <class T>
__device__ Count count_digit(const Source& source, DType dtype, Key<T> prefix, int shift) {
  __shared__ unsigned counts[block_threads];
  // The counters are emptied before 32 bits can overflow.
  constexpr std::int64_t round_size = std::int64_t{1} << 30;
  Count total = 0;
  for (std::int64_t round = 0; round < source.size; round += round_size) {
    counts[threadIdx.x] = 0;
    __syncthreads();
    const std::int64_t end = source.start + min(source.size, round + round_size);
#pragma unroll 4
    for (std::int64_t position = source.start + round + threadIdx.x; position < end; position += block_threads) {
      const T x = load<T>(source.elements, dtype, offset_in(source.layout, position));
      const Key<T> digit = (key_of(x) ^ prefix) >> shift;
      if (digit < block_threads && is_finite(x)) atomicAdd(&counts[digit], 1);
    }
    __syncthreads();
    total += counts[threadIdx.x];
  }
  return total;
}

/// A radix select by one block, from the most significant digit down.
template <class T>
__device__ T select_rank(const Source& source, DType dtype, Count rank) {
  using Scan = cub::BlockScan<Count, block_threads>;
  __shared__ typename Scan::TempStorage storage;
  __shared__ Key<T> found_digit;
  __shared__ Count found_before;
  Key<T> prefix = 0;
  for (int shift = key_bits<T> - digit_bits; shift >= 0; shift -= digit_bits) {
    const Count count = count_digit<T>(source, dtype, prefix, shift);
    Count before = 0;
    Scan{storage}.ExclusiveSum(count, before);
    if (before <= rank && rank < before + count) {
      found_digit = threadIdx.x;
      found_before = before;
    }
    __syncthreads();
    prefix |= found_digit << shift;
    rank -= found_before;
  }
  return value_of<T>(prefix);
}

template <class T>
__device__ T find_rank(const Work& work, const Job& job, std::int64_t rank) {
  // The tensor itself serves where a bracket missed or a slot's values found no room.
  Source source{job.input.data, layout_of(job.input), 0, job.input.size};
  if (has_search(job)) {
    Search& search = work.searches[job.search];
    const int slot = slot_of_rank(search.counts, rank);
    const Bracket<T>& bracket = brackets_of<T>(search)[slot / slots_in_class];
    if (slot % slots_in_class == at_lo) return bracket.lo;
    if (slot % slots_in_class == at_hi) return bracket.hi;
    if ((search.marked[slot / 32] >> slot % 32 & 1) != 0) {
      const auto count = static_cast<std::int64_t>(search.counts[slot + 1] - search.counts[slot]);
      source = {work.buffers + job.gathered_offset, nullptr, static_cast<std::int64_t>(search.cursors[slot]) - count,
                count};
      rank -= static_cast<std::int64_t>(search.counts[slot]);
    }
  }
  return select_rank<T>(source, job.input.dtype, rank);
}

__global__ void __launch_bounds__(block_threads) select_kernel(const __grid_constant__ Work work) {
  const int index = work.selecting_jobs[blockIdx.x];
  const Job& job = work.jobs[index];
  const std::int64_t finite = finite_count(head_of(work, index), job);
  if (finite == 0) return;
  visit_real(job.input.dtype, [&]<class T>(T) {
    const T value = find_rank<T>(work, job, wanted_rank(work, blockIdx.y, finite));
    if (threadIdx.x == 0) record_of(work, index)[RecordLayout::order() + blockIdx.y] = value;
  });
}

}  // namespace

void select(const Work& work, const Stream& stream) {
  const dim3 blocks(work.selecting_count, 2 * work.layout.fractions);
  launch(select_kernel, {blocks, block_threads}, stream, work);
}

}  // namespace spotter::detail::statistics::gpu
