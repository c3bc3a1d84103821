// Types of 8 and 16 bits: an exact count of each bit pattern gives every statistic.

#include "statistics/bins.hpp"
#include "statistics/cuda/summary.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

/// Four loads of 16 bytes are in flight for each thread.
constexpr int packs = 4;

/// A block counts a window of the 16-bit patterns in shared memory. It starts at a multiple of this.
constexpr int window_step = 1024;

/// Shared memory in front of Counters, so that ties do not queue up at one address of global memory. An entry belongs
/// to the first counter that asks for it, which is likely to be a busy one.
struct alignas(16) CounterCache {
  static constexpr int bits = 9;
  static constexpr int entries = 1 << bits;
  /// One more than the index of a counter, or 0 if free.
  unsigned owners[entries];
  unsigned counts[entries];

  __device__ void clear() {
    gpu::clear(owners, entries);
    gpu::clear(counts, entries);
  }

  __device__ void add(unsigned index, const Counters& counters) {
    const unsigned self = index + 1;
    const unsigned entry = self * 0x9e3779b1U >> (32 - bits);
    unsigned owner = *const_cast<volatile unsigned*>(&owners[entry]);
    if (owner == 0) owner = atomicCAS(&owners[entry], 0, self);
    if (owner == 0 || owner == self) {
      atomicAdd(&counts[entry], 1);
    } else {
      counters.add(index, 1);
    }
  }

  __device__ void flush(const Counters& counters) const {
    for (int entry = threadIdx.x; entry < entries; entry += blockDim.x) {
      if (counts[entry] != 0) counters.add(owners[entry] - 1, counts[entry]);
    }
  }
};

/// The bit patterns of a dtype. Their keys are in the order of the values, and their counters by magnitude: a 16-bit
/// float's counter has the sign as its lowest bit, so that one window covers the same magnitudes of both signs.
struct Patterns {
  DType dtype;
  unsigned sign;

  __device__ explicit Patterns(const Job& job) : dtype{job.source.dtype}, sign{job.counters / 2U} {}

  [[nodiscard]] __device__ bool is_float() const { return dtype < DType::int8; }

  /// With a 16-bit pattern in both halves of a word, a product with this has the counter in its upper half.
  [[nodiscard]] __device__ unsigned rotation() const { return sign > 128 && is_float() ? 2 : 1; }

  [[nodiscard]] __device__ unsigned counter(unsigned pattern) const { return pattern * 0x10001U * rotation() >> 16; }

  [[nodiscard]] __device__ unsigned pattern(unsigned key) const {
    return key ^ (is_float() && key < sign ? 2 * sign - 1 : dtype < DType::uint8 ? sign : 0);
  }

  [[nodiscard]] __device__ float value(unsigned key) const {
    const unsigned bits = pattern(key);
    return visit_dtype(dtype, [&]<class Stored>(Stored element) -> float {
      if constexpr (sizeof element > 2) __builtin_unreachable();
      std::memcpy(&element, &bits, sizeof element > 2 ? 0 : sizeof element);
      return to_real(widen(element));
    });
  }

  /// How many keys at each end are infinite or NaN.
  [[nodiscard]] __device__ int not_finite() const {
    if (sign == 128) return dtype == DType::float8_e4m3 ? 1 : dtype == DType::float8_e5m2 ? 4 : 0;
    return dtype == DType::bfloat16 ? 128 : dtype == DType::float16 ? 1024 : 0;
  }
};

template <class Bits>
__device__ unsigned pattern_at(const Source& source, std::int64_t position) {
  return load_pack<Bits, 1>(source.data, offset_of(source, 0, position)).elements[0];
}

/// Calls `visit(words, count)` with this thread's elements: the first `count` Bits of an array of words.
template <class Bits, class Hash, class Visit>
__device__ void for_each_pack(const Tile& tile, Hash& hasher, Visit visit) {
  const auto* const elements = static_cast<const Bits*>(tile.source.data);
  tile.share_out<packs, pack_size<Bits>>(
      [&](std::int64_t position) {
        Pack<unsigned, 4> loaded[packs];
        for (int pack = 0; pack < packs; ++pack) loaded[pack] = load_pack<unsigned, 4>(elements + position, 128 * pack);
        hasher.template add<Bits>(loaded, position);
#pragma unroll
        for (const auto& pack : loaded) visit(pack.elements, std::integral_constant<int, pack_size<Bits>>{});
      },
      [&](std::int64_t position, bool exists) {
        if (!exists) return;
        const unsigned word[]{pattern_at<Bits>(tile.source, position)};
        const Pack<Bits, 1> element[]{{static_cast<Bits>(word[0])}};
        hasher.template add<Bits>(element, position);
        visit(word, std::integral_constant<int, 1>{});
      });
}

__device__ void increment(unsigned* counts, unsigned byte_offset) {
  atomicAdd(reinterpret_cast<unsigned*>(reinterpret_cast<std::byte*>(counts) + byte_offset), 1);
}

/// Each lane has its own bank of 256 counters, so no data can cause a conflict.
__device__ void count_bytes(const Tile& tile, const Counters& counters, auto& hasher) {
  unsigned* const counts = &dynamic_shared<unsigned>();
  clear(counts, 256 * 32);
  __syncthreads();
  for_each_pack<std::uint8_t>(tile, hasher, [&](const unsigned* words, auto count) {
    // One dot product picks a byte, and makes it the offset of its row of 128 bytes.
    for (int i = 0; i < count; ++i) increment(counts, __dp4a(words[i / 4], 128U << 8 * (i % 4), 4U * lane()));
  });
  __syncthreads();
  if (const unsigned pattern = threadIdx.x; pattern < 256) {
    unsigned count = 0;
    for (int bank = 0; bank < 32; ++bank) count += counts[32 * pattern + (bank ^ lane())];
    if (count != 0) counters.add(pattern, count);
  }
}

/// The first of the `size` counters that hold the most of a sample of the tile.
__device__ unsigned choose_window(const Tile& tile, const Patterns& patterns, int size) {
  constexpr int steps = 65536 / window_step;
  __shared__ unsigned counts[steps];
  __shared__ unsigned best;
  if (threadIdx.x < steps) counts[threadIdx.x] = best = 0;
  __syncthreads();
  // An odd stride, so that the sample is not all from one column of a matrix.
  const unsigned sampled = threadIdx.x * (tile.size / block_threads | 1) % tile.size;
  const unsigned counter = patterns.counter(pattern_at<std::uint16_t>(tile.source, tile.start + sampled));
  if (counter > 1) atomicAdd(&counts[counter / window_step], 1);
  __syncthreads();
  if (threadIdx.x < steps) {
    // The steps at a window's ends count for less, which centres one that has room to spare.
    const int length = size / window_step;
    unsigned score = 0;
    for (int i = 0; i < length; ++i) score += counts[(threadIdx.x + i) % steps] * (i > 0 && i < length - 1 ? 4 : 3);
    atomicMax(&best, score * steps + threadIdx.x);
  }
  __syncthreads();
  return best % steps * window_step;
}

/// The 65,536 counters do not fit in shared memory. A window has those in use, and the few others go to global memory.
__device__ void count_halves(const Tile& tile, const Patterns& patterns, const Counters& counters, int size,
                             auto& hasher) {
  __shared__ CounterCache cache;
  unsigned* const counts = &dynamic_shared<unsigned>();
  clear(counts, size);
  cache.clear();
  const unsigned start = choose_window(tile, patterns, size);
  // Counters are in the upper half of a word, where they wrap around by themselves.
  const unsigned rotation = patterns.rotation();
  const unsigned to_start = (65536 - start) << 16;
  const unsigned end = size << 16;
  const unsigned magnitude = patterns.is_float() ? 0x7fffU : 0xffffU;
  unsigned zeros = 0;
  for_each_pack<std::uint16_t>(tile, hasher, [&](const unsigned* words, auto count) {
    unsigned twice[count];
    unsigned in_window[count];
    unsigned farthest = 0;
    for (int i = 0; i < count; ++i) {
      twice[i] = __byte_perm(words[i / 2], 0, i % 2 == 0 ? 0x1010 : 0x3232);
      // What lies outside goes to a spare counter, so that the usual way has no branch.
      in_window[i] = min(twice[i] * rotation + to_start, end);
      increment(counts, __dp2a_lo(in_window[i], 4U << 8, 0U));
      farthest = max(farthest, in_window[i]);
    }
    if (farthest < end) return;
    for (int i = 0; i < count; ++i) {
      if (in_window[i] < end) continue;
      (twice[i] & magnitude) == 0 ? void(++zeros) : cache.add(twice[i] * rotation >> 16, counters);
    }
  });
  zeros = warp_reduce(zeros);
  if (lane() == 0 && zeros != 0) counters.add(0, zeros);
  __syncthreads();
  cache.flush(counters);
  counters.add_all(counts, size, start, 0xffffU);
}

/// Float16 and integers get 11 octaves, with which two blocks fit on most cards, and bfloat16 gets 32.
SPOTTER_HOST_DEVICE int window_size(DType dtype) { return (dtype == DType::bfloat16 ? 8 : 22) * window_step; }

template <bool hashes>
__global__ void __launch_bounds__(block_threads, 2) count_patterns_kernel(const __grid_constant__ Work work) {
  const int index = work.by_patterns.first_tile + blockIdx.x;
  const Job& job = job_of_tile(work, index);
  const Tile tile = Tile::of(job.source, std::int64_t{index - job.first_tile} * pattern_tile_size, pattern_tile_size);
  auto hasher = make_hasher<hashes>(work, job);
  if (job.counters == 256) {
    count_bytes(tile, {work, job}, hasher);
  } else {
    count_halves(tile, Patterns{job}, {work, job}, min(window_size(job.source.dtype), work.pattern_counters), hasher);
  }
  hasher.finish();
}

__global__ void __launch_bounds__(block_threads, 1) read_patterns_kernel(const __grid_constant__ Work work) {
  __shared__ double least, median, greatest;
  const Job& job = job_at(work, work.by_patterns.first_job + blockIdx.x);
  const Patterns patterns{job};
  const Counters counters{work, job};
  const RecordLayout layout = work.layout;
  double* const record = record_of(work, job);
  const auto count_of = [&](int key) { return counters(patterns.counter(patterns.pattern(key))); };
  const int first = patterns.not_finite();
  const RankIndex index{job.counters - 2 * first, [&](int key) { return count_of(first + key); }};
  const auto finite = static_cast<double>(index.total());
  // Three ranks more than the record has places for.
  for (int place = static_cast<int>(threadIdx.x) - 3; finite > 0 && place < work.places(); place += block_threads) {
    const Count rank = place < 0 ? (index.total() - 1) * (place + 3) / 2 : wanted_rank(work, place, finite);
    double& result = place == -3   ? least
                     : place == -2 ? median
                     : place == -1 ? greatest
                                   : record[layout.order() + place];
    result = patterns.value(first + index.find(rank).index);
  }
  __syncthreads();

  Summary own{.min = least, .max = greatest, .scale = 1, .shift = finite > 0 ? median : 0};
  const Bins bins = finite > 0 && layout.bins > 0 ? Bins{least, greatest, layout.bins} : Bins{};
  index.for_each([&](int key, Count whole) {
    const double value = patterns.value(first + key);
    const auto count = static_cast<double>(whole);
    const double deviation = value - own.shift;
    own.finite += count;
    own.zeros += value == 0 ? count : 0;
    own.sum += count * deviation;
    own.squares += count * deviation * deviation;
    own.magnitudes += count * fabs(value);
    if (work.kurtosis) {
      const double cube = count * deviation * deviation * deviation;
      own.cubes += cube;
      own.fourths += cube * deviation;
    }
    // Whole numbers add exactly, so the order of these atomics cannot change the result.
    if (layout.bins > 0) atomicAdd(&record[layout.histogram() + bins.index(value)], count);
    if (layout.has_exponents && value != 0) atomicAdd(&record[layout.exponents() + exponent_class(value)], count);
  });
  for (double* sum : {&own.finite, &own.zeros, &own.sum, &own.squares, &own.magnitudes}) *sum = warp_reduce(*sum);
  if (work.kurtosis) own.cubes = warp_reduce(own.cubes), own.fourths = warp_reduce(own.fourths);
  if (threadIdx.x == 0 && first > 0 && isinf(patterns.value(first - 1))) {
    own.neginfs = static_cast<double>(count_of(first - 1));
    own.posinfs = static_cast<double>(count_of(job.counters - first));
  }
  give_for_warp(own);
  const Summary& all = combine_warps();
  if (threadIdx.x == 0) write_head(work, job, all);
}

/// The same in every launch on a device, since threads share a kernel's limit.
int most_counters_here() {
  int device = 0;
  int bytes = 0;
  check(cudaGetDevice(&device), "asking for the current device");
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device), "describing a GPU");
  constexpr int other_bytes = 8192;
  return std::min((bytes - other_bytes) / 4 / window_step * window_step, window_size(DType::float16));
}

}  // namespace

int pattern_counters_for(DType dtype) {
  return size_of(dtype) == 1 ? 256 * 32 : std::min(window_size(dtype), most_counters_here());
}

void count_patterns(const Work& work, const Stream& stream) {
  const auto bytes_with_spare = [](int counters) { return (counters + 1) * sizeof(unsigned); };
  const Grid grid{static_cast<unsigned>(work.by_patterns.tiles), block_threads,
                  bytes_with_spare(work.pattern_counters)};
  const auto kernel = work.layout.has_fingerprint ? count_patterns_kernel<true> : count_patterns_kernel<false>;
  launch_large(kernel, grid, bytes_with_spare(most_counters_here()), stream, work);
}

void read_patterns(const Work& work, const Stream& stream) {
  launch(read_patterns_kernel, {static_cast<unsigned>(work.by_patterns.jobs), block_threads}, stream, work);
}

}  // namespace spotter::detail::statistics::gpu
