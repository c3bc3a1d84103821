#pragma once

// How kernels find their job, and read a tensor's values.

#include <cuda_fp16.h>

#include <cuda/std/limits>

#include "runtime/cuda/calls.hpp"
#include "statistics/cuda/work.hpp"
#include "statistics/keys.hpp"

namespace spotter::detail::statistics::gpu {

inline constexpr unsigned all_lanes = ~0U;
inline constexpr int block_warps = block_threads / 32;

template <class T>
inline constexpr T infinity = cuda::std::numeric_limits<T>::infinity();

template <class T>
inline constexpr T not_a_number = cuda::std::numeric_limits<T>::quiet_NaN();

/// The values in one load of 16 bytes.
template <class T>
inline constexpr int pack_size = 16 / sizeof(T);

/// launch(), for a kernel that may take more than the 48 KB of shared memory that need no permission.
template <class... Parameters, class... Arguments>
void launch_large(void (*kernel)(Parameters...), const Grid& grid, std::size_t most_bytes, const Stream& stream,
                  const Arguments&... arguments) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(most_bytes)),
        "reserving shared memory");
  launch(kernel, grid, stream, arguments...);
}

template <class T>
__device__ T& dynamic_shared() {
  extern __shared__ uint4 memory[];
  return *reinterpret_cast<T*>(memory);
}

__device__ inline int lane() { return threadIdx.x % 32; }
__device__ inline int warp() { return threadIdx.x / 32; }

template <class T>
__device__ bool is_finite(T value) {
  return fabs(value) < infinity<T>;
}

/// The block's copy of `*find()`, which is fetched once and not by every thread. The block waits here.
template <class T, class Find>
__device__ T& fetch(Find find) {
  __shared__ alignas(T) unsigned words[sizeof(T) / 4];
  if (threadIdx.x < sizeof(T) / 4) words[threadIdx.x] = reinterpret_cast<const unsigned*>(find())[threadIdx.x];
  __syncthreads();
  return *reinterpret_cast<T*>(words);
}

template <class Find>
__device__ const Job& fetch_job(Find find) {
  Job& job = fetch<Job>(find);
  if (const Layout* const layouts = job.source.layouts) {
    const Layout* const copies = fetch<Layout[2]>([&] { return layouts; });
    if (threadIdx.x == 0) job.source.layouts = copies;
    __syncthreads();
  }
  return job;
}

__device__ inline const Job& job_at(const Work& work, int index) {
  return fetch_job([&] { return work.jobs + index; });
}

__device__ inline const Job& job_of_tile(const Work& work, int tile) {
  return fetch_job([&] { return work.jobs + work.job_of_tile[tile]; });
}

__device__ inline double* record_of(const Work& work, const Job& job) {
  return work.records + std::int64_t{job.record} * work.layout.width();
}

/// The rank that a record wants at this place among its order statistics.
__device__ inline Count wanted_rank(const Work& work, int place, double finite) {
  const Ranks ranks{work.fractions[place / 2], static_cast<std::int64_t>(finite)};
  return place % 2 == 0 ? ranks.lower : ranks.upper;
}

/// Calls `function(T{})` with the dtype's Real, which is compiled twice where visit_dtype would be fourteen times.
template <class Function>
__device__ void visit_real(DType dtype, Function function) {
  if (is_wide(dtype)) {
    function(double{});
  } else {
    function(float{});
  }
}

template <class Stored, int size>
struct alignas(size * sizeof(Stored)) Pack {
  Stored elements[size];
};

template <class Stored, int size>
__device__ Pack<Stored, size> load_pack(const void* elements, std::int64_t offset) {
  __builtin_assume(__isGlobal(elements));
  return *reinterpret_cast<const Pack<Stored, size>*>(static_cast<const Stored*>(elements) + offset);
}

/// For a pack that is used both as words and as 16-bit elements, which the compiler would load once for each use.
template <class Stored, int size>
__device__ Pack<Stored, size> load_once(const void* elements, std::int64_t offset) {
  if constexpr (sizeof(Stored) == 2 && size > 1) {
    auto words = load_pack<unsigned, size / 2>(static_cast<const Stored*>(elements) + offset, 0);
    for (unsigned& word : words.elements) asm("" : "+r"(word));
    Pack<Stored, size> pack;
    std::memcpy(&pack, &words, sizeof pack);
    return pack;
  } else {
    return load_pack<Stored, size>(elements, offset);
  }
}

/// The hardware converts float16, which to_real() would decode bit by bit.
__device__ inline float widen(Float16 element) { return __half2float(__ushort_as_half(element.bits)); }
__device__ inline auto widen(auto element) { return element; }

/// Drops the sign of a float's zero, which would have a cell of its own. A double's cell does not depend on it.
__device__ inline float plus_zero(float value) { return value + 0.0F; }
__device__ inline double plus_zero(double value) { return value; }

/// Stands in for a Hasher where there is no fingerprint to take.
struct NoHasher {
  template <class Stored>
  __device__ void add(const auto&, std::int64_t) {}
  template <int packs, int size>
  __device__ void add_differences(const auto*, std::int64_t) {}
  __device__ void finish() {}
};

/// Where an element is in a source's order, and in its two tensors.
struct Place {
  std::int64_t position, offset, minus_offset;
};

/// Loads `packs` packs of `size` values, a warp's width apart. T is the source's Real.
template <int packs, int size, class T, class Hash>
__device__ void load_values(const Source& source, const Place& place, T* values, Hash& hasher) {
  const auto load = [&]<class Stored>(Stored) {
    if constexpr (std::is_same_v<Real<Stored>, T>) {
      Pack<Stored, size> own[packs];
      for (int pack = 0; pack < packs; ++pack)
        own[pack] = load_once<Stored, size>(source.data, place.offset + 32 * size * pack);
      if (source.minus == nullptr) {
        hasher.template add<Stored>(own, place.position);
        for (int i = 0; i < packs * size; ++i) values[i] = plus_zero(to_real(widen(own[i / size].elements[i % size])));
        return;
      }
      for (int pack = 0; pack < packs; ++pack) {
        const auto other = load_pack<Stored, size>(source.minus, place.minus_offset + 32 * size * pack);
        for (int i = 0; i < size; ++i)
          values[pack * size + i] = real_difference(widen(own[pack].elements[i]), widen(other.elements[i]));
      }
      hasher.template add_differences<packs, size>(values, place.position);
      for (int i = 0; i < packs * size; ++i) values[i] = plus_zero(values[i]);
    } else {
      __builtin_unreachable();
    }
  };
  if (source.dtype == dtype_of<T>) return load(T{});
  visit_dtype(source.dtype, load);
}

/// Layout::offset(), without the unrolling that would make its divisions most of a kernel's code.
__device__ inline std::int64_t offset_in(const Layout& layout, std::int64_t position) {
  std::int64_t offset = 0;
#pragma unroll 1
  for (int dimension = 0; dimension + 1 < layout.rank; ++dimension) {
    const std::int64_t outer = position / layout.extents[dimension];
    offset += (position - outer * layout.extents[dimension]) * layout.strides[dimension];
    position = outer;
  }
  return offset + position * layout.strides[layout.rank - 1];
}

__device__ inline std::int64_t offset_of(const Source& source, int which, std::int64_t position) {
  return source.layouts == nullptr ? position : offset_in(source.layouts[which], position);
}

template <class T, class Hash = NoHasher>
__device__ T value_at(const Source& source, std::int64_t position, Hash&& hasher = {}) {
  T value = 0;
  const std::int64_t minus_offset = source.minus != nullptr ? offset_of(source, 1, position) : 0;
  load_values<1, 1>(source, {position, offset_of(source, 0, position), minus_offset}, &value, hasher);
  return value;
}

/// Consecutive positions of a source, for one block.
struct Tile {
  const Source& source;
  std::int64_t start;
  int size;

  __device__ static Tile of(const Source& source, std::int64_t start, int most = tile_size) {
    return {source, start, static_cast<int>(min(source.size - start, std::int64_t{most}))};
  }

  /// Shares out the positions, always in the same way. Where the elements allow aligned loads of `size_of_pack`, a
  /// lane gets `on_packs(position)` for `packs` of them, a warp's width apart. For the rest it gets
  /// `on_single(position, exists)`. Whole warps make each call.
  template <int packs, int size_of_pack, class OnPacks, class OnSingle>
  __device__ void share_out(OnPacks on_packs, OnSingle on_single) const {
    constexpr int group = 32 * packs * size_of_pack;
    const unsigned width = visit_dtype(source.dtype, [](auto element) { return unsigned{sizeof element}; });
    const auto to_alignment = [&](const void* elements) {
      return static_cast<int>(
          -(static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(elements)) / width + static_cast<unsigned>(start)) %
          size_of_pack);
    };
    const int head = to_alignment(source.data);
    const bool packed = source.layouts == nullptr && (source.minus == nullptr || to_alignment(source.minus) == head);
    const int grouped = packed ? max(size - head, 0) / group * group : 0;
#pragma unroll 1
    for (int single = threadIdx.x; single - lane() < size - grouped; single += blockDim.x) {
      on_single(start + (single < head ? single : single + grouped), single < size - grouped);
    }
    const int stride = blockDim.x / 32 * group;
    std::int64_t position = start + (head + warp() * group + lane() * size_of_pack);
#pragma unroll 1
    for (int left = grouped - warp() * group; left > 0; left -= stride, position += stride) on_packs(position);
  }

  /// Whole warps call `visit(values)` with arrays of this thread's values. A lane with none left gets a NaN.
  template <class T, int packs, class Visit, class Hash = NoHasher>
  __device__ void for_each_group(Visit visit, Hash&& hasher = {}) const {
    share_out<packs, pack_size<T>>(
        [&](std::int64_t position) {
          T values[packs * pack_size<T>];
          load_values<packs, pack_size<T>>(source, {position, position, position}, values, hasher);
          visit(values);
        },
        [&](std::int64_t position, bool exists) {
          const T value[]{exists ? value_at<T>(source, position, hasher) : not_a_number<T>};
          visit(value);
        });
  }
};

}  // namespace spotter::detail::statistics::gpu
