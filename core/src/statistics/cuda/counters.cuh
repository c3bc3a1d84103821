#pragma once

// Tables of counts: adding to them, and finding a rank in them.

#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "statistics/cuda/reader.cuh"

namespace spotter::detail::statistics::gpu {

/// The block zeroes `count` counters, and up to three more. It does not wait.
__device__ inline void clear(unsigned* counters, int count) {
#pragma unroll 1
  for (int four = threadIdx.x; 4 * four < count; four += blockDim.x) reinterpret_cast<uint4*>(counters)[four] = {};
}

/// Valid in lane 0.
template <class T, class Operation = cuda::std::plus<>>
__device__ T warp_reduce(T own, Operation operation = {}) {
  __shared__ typename cub::WarpReduce<T>::TempStorage storage[block_warps];
  return cub::WarpReduce<T>{storage[warp()]}.Reduce(own, operation);
}

/// The sum over the threads before this one, and over all. The block waits here.
__device__ inline Count sum_before(Count own, Count& total) {
  using Scan = cub::BlockScan<Count, block_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  Count before = 0;
  Scan{storage}.ExclusiveSum(own, before, total);
  __syncthreads();
  return before;
}

/// A tensor's counters in global memory.
struct Counters {
  unsigned* low;
  unsigned* carries;

  __device__ Counters(const Work& work, const Job& job)
      : low{reinterpret_cast<unsigned*>(work.scratch + job.counters_offset)},
        carries{job.has_carries() ? low + job.counters : nullptr} {}

  __device__ void clear(int count) const {
    gpu::clear(low, count);
    if (carries != nullptr) gpu::clear(carries, count);
  }

  __device__ void add(unsigned index, unsigned count) const {
    if (carries == nullptr) {
      // As an atomicAdd() the compiler would merge it with the next, and wait for its result.
      asm volatile("red.global.add.u32 [%0], %1;" ::"l"(__cvta_generic_to_global(low + index)), "r"(count));
    } else if (atomicAdd(&low[index], count) + count < count) {
      atomicAdd(&carries[index], 1);
    }
  }

  /// The block adds `size` counters of its own, a multiple of 128. Their indices start at `first`, and wrap at `mask`.
  __device__ void add_all(const unsigned* own, int size, unsigned first = 0, unsigned mask = ~0U) const {
    // A warp skips 128 empty counters with one load. Of the others it takes neighbours, which global atomics prefer.
#pragma unroll 1
    for (int start = 128 * warp(); start < size; start += 4 * blockDim.x) {
      const uint4 four = reinterpret_cast<const uint4*>(own + start)[lane()];
      if (__all_sync(all_lanes, (four.x | four.y | four.z | four.w) == 0)) continue;
      for (int index = lane(); index < 128 + lane(); index += 32) {
        if (const unsigned count = own[start + index]; count != 0) add(((first + start) & mask) + index, count);
      }
    }
  }

  __device__ Count operator()(int index) const {
    return low[index] + (carries != nullptr ? Count{carries[index]} << 32 : 0);
  }
};

__device__ inline Count* chunk_starts() {
  __shared__ Count starts[block_threads + 1];
  return starts;
}

/// Finds ranks in `size` counters, which `count(index)` reads. The block makes it together, and has one at a time.
template <class CountOf>
class RankIndex {
 public:
  struct Found {
    int index;
    /// Within that counter, and its count.
    Count rank, count;
  };

  __device__ RankIndex(int size, CountOf count)
      : size_{size}, chunk_{size > most_counters / 2 ? most_counters / block_threads : 128}, count_{count} {
    Count* const starts = chunk_starts();
    __syncthreads();
#pragma unroll 1
    for (int chunk = warp(); chunk * chunk_ < size_; chunk += block_warps) {
      Count sum = 0;
#pragma unroll 1
      for (int first = chunk * chunk_ + lane(); first < (chunk + 1) * chunk_; first += 128) {
        for (int part = 0; part < 4; ++part) sum += first + 32 * part < size_ ? count_(first + 32 * part) : 0;
      }
      sum = __any_sync(all_lanes, sum != 0) ? warp_reduce(sum) : 0;
      if (lane() == 0) starts[chunk] = sum;
    }
    __syncthreads();
    starts[threadIdx.x] = sum_before(threadIdx.x * chunk_ < size_ ? starts[threadIdx.x] : 0, total_);
    if (threadIdx.x == 0) starts[block_threads] = total_;
    __syncthreads();
  }

  [[nodiscard]] __device__ Count total() const { return total_; }

  /// `rank` is below the total.
  [[nodiscard]] __device__ Found find(Count rank) const {
    int chunk = 0;
    for (int stride = block_threads / 2; stride > 0; stride /= 2) {
      if (chunk_starts()[chunk + stride] <= rank) chunk += stride;
    }
    rank -= chunk_starts()[chunk];
    // A step's loads are in flight together.
    constexpr int step = 8;
    for (int first = chunk * chunk_;; first += step) {
      Count counts[step];
      for (int i = 0; i < step; ++i) counts[i] = first + i < size_ ? count_(first + i) : ~Count{0};
      for (int i = 0; i < step; rank -= counts[i++]) {
        if (rank < counts[i]) return {first + i, rank, counts[i]};
      }
    }
  }

  /// Calls `visit(index, count)` with this thread's share of the counters that are not zero, always in the same order.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for (int chunk = warp(); chunk * chunk_ < size_; chunk += block_warps) {
      if (chunk_starts()[chunk] == chunk_starts()[chunk + 1]) continue;
#pragma unroll 1
      for (int index = chunk * chunk_ + lane(); index < min((chunk + 1) * chunk_, size_); index += 32) {
        if (const Count count = count_(index); count != 0) visit(index, count);
      }
    }
  }

 private:
  int size_, chunk_;
  CountOf count_;
  Count total_ = 0;
};

}  // namespace spotter::detail::statistics::gpu
