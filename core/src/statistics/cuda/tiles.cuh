#pragma once

// How kernels read a tensor's elements.

#include <cuda/std/limits>

#include "runtime/cuda/calls.hpp"
#include "statistics/cuda/work.hpp"
#include "statistics/keys.hpp"

namespace spotter::detail::statistics::gpu {

/// Of every kernel but `sample`.
inline constexpr int block_threads = 256;

template <class T>
inline constexpr T infinity = cuda::std::numeric_limits<T>::infinity();

template <class T>
__device__ bool is_finite(T value) {
  return fabs(value) < infinity<T>;
}

__device__ inline double* record_of(const Work& work, int job) {
  return work.records + std::int64_t{job} * work.layout.width();
}

__device__ inline RecordHead& head_of(const Work& work, int job) {
  return *reinterpret_cast<RecordHead*>(record_of(work, job));
}

__device__ inline std::int64_t finite_count(const RecordHead& head, const Job& job) {
  return job.input.size - static_cast<std::int64_t>(head.nans + head.posinfs + head.neginfs);
}

/// Calls `function(T{})` with the dtype's Real, which is compiled only twice where visit_dtype would be fourteen times.
template <class Function>
__device__ void visit_real(DType dtype, Function function) {
  if (is_wide(dtype)) {
    function(double{});
  } else {
    function(float{});
  }
}

/// One element of a dtype whose Real is T.
template <class T>
__device__ T load(const void* elements, DType dtype, std::int64_t offset) {
  return visit_dtype(dtype, [&]<class Stored>(Stored) -> T {
    if constexpr (std::is_same_v<Real<Stored>, T>) return to_real(static_cast<const Stored*>(elements)[offset]);
    return 0;
  });
}

/// Not inlined: its divisions would be most of a kernel's code, and only strided views come here.
__device__ __noinline__ inline std::int64_t strided_offset(const Layout& layout, std::int64_t position) {
  return layout.offset(position);
}

/// A null layout is contiguous.
__device__ inline std::int64_t offset_in(const Layout* layout, std::int64_t position) {
  return layout != nullptr ? strided_offset(*layout, position) : position;
}

__device__ inline const Layout* layout_of(const Input& input) {
  return input.layout.contiguous() ? nullptr : &input.layout;
}

template <class Stored, int lanes>
struct Pack {
  Stored elements[lanes];

  /// False too for the few finite values whose sum overflows.
  [[nodiscard]] __device__ bool is_surely_finite() const {
    if constexpr (std::is_integral_v<Stored>) return true;
    Real<Stored> sum = to_real(elements[0]);
    for (int lane = 1; lane < lanes; ++lane) sum += to_real(elements[lane]);
    return is_finite(sum);
  }
};

/// Elements for one block: from position `start` of a layout, or contiguous if that is null.
struct Tile {
  const void* elements;
  const Layout* layout;
  std::int64_t start;
  int size;

  __device__ static Tile of(const Job& job, int tile) {
    const std::int64_t start = std::int64_t{tile - job.first_tile} * tile_size;
    return {job.input.data, layout_of(job.input), start,
            static_cast<int>(min(job.input.size - start, std::int64_t{tile_size}))};
  }

  /// Calls `visit(pack)` with this thread's share of the finite elements, always the same ones in the same order, and
  /// `skip(value)` with the others. Most packs are 16 bytes, so that a branch is paid once for several elements.
  template <class Stored, class Visit, class Skip>
  __device__ void for_each(Visit visit, Skip skip) const {
    constexpr int lanes = 16 / sizeof(Stored);
    const Stored* const first = static_cast<const Stored*>(elements) + start;
    const int misaligned = static_cast<int>(-reinterpret_cast<std::uintptr_t>(first) % 16 / sizeof(Stored));
    const int head = layout != nullptr ? size : min(misaligned, size);
    const int pack_count = (size - head) / lanes;
    const auto* const packs = reinterpret_cast<const uint4*>(first + head);
    const auto visit_one = [&](Stored element) {
      if (is_finite(to_real(element))) {
        visit(Pack<Stored, 1>{{element}});
      } else {
        skip(to_real(element));
      }
    };

    // The next load is in flight while this one is worked on.
    uint4 next{};
    if (static_cast<int>(threadIdx.x) < pack_count) next = __ldg(packs + threadIdx.x);
    for (int index = threadIdx.x; index < pack_count; index += block_threads) {
      Pack<Stored, lanes> pack;
      std::memcpy(&pack, &next, sizeof pack);
      if (index + block_threads < pack_count) next = __ldg(packs + index + block_threads);
      if (pack.is_surely_finite()) {
        visit(pack);
        continue;
      }
#pragma unroll 1
      for (int lane = 0; lane < lanes; ++lane) visit_one(first[head + index * lanes + lane]);
    }
#pragma unroll 1
    for (int single = threadIdx.x; single < size - pack_count * lanes; single += block_threads) {
      const std::int64_t position = start + (single < head ? single : single + pack_count * lanes);
      visit_one(static_cast<const Stored*>(elements)[offset_in(layout, position)]);
    }
  }
};

/// Where a tile keeps its values that lie inside the brackets.
template <class Stored>
__device__ Stored* kept_by(const Work& work, const Job& job, int tile) {
  return reinterpret_cast<Stored*>(work.buffers + job.kept_offset) +
         std::int64_t{tile - job.first_tile} * job.kept_capacity;
}

}  // namespace spotter::detail::statistics::gpu
