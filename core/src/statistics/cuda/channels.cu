// The sums of each channel. A team of eight lanes reads one slice of a channel, or of a pack of neighbouring channels,
// in a fixed order. A second kernel adds up the slices, if any tensor has several.

#include <cuda_fp8.h>

#include "statistics/channels/backend.hpp"
#include "statistics/cuda/reader.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

constexpr int threads = 256;
constexpr int team = 8;
constexpr int pack = 8;
/// The most loads of a team. Fewer would spend more on the slices' sums.
constexpr int slice_loads = 512;

/// What one load holds: one element, a pack of one channel's elements, or an element of each of a pack of channels.
enum class Load : std::uint8_t { single, along, across };

/// A tensor whose loads have the shape [outer, units, run].
struct Walk {
  ChannelJob job;
  Load load;
  std::int64_t units, run;
  std::int64_t first_block;
};

Walk walk_for(const ChannelJob& job, std::int64_t first_block) {
  const Input& input = job.input;
  const auto packs = [&](const void* data, const Layout& layout) {
    return layout.contiguous() && reinterpret_cast<std::uintptr_t>(data) % (pack * size_of(input.dtype)) == 0;
  };
  Walk walk{job, Load::single, job.channels, job.inner, first_block};
  if (!is_wide(input.dtype) && packs(input.data, input.layout) && packs(input.minus, input.minus_layout)) {
    if (job.inner % pack == 0) walk = {job, Load::along, job.channels, job.inner / pack, first_block};
    if (job.inner == 1 && job.channels % pack == 0) walk = {job, Load::across, job.channels / pack, 1, first_block};
  }
  walk.job.slices = (job.outer * walk.run + slice_loads - 1) / slice_loads;
  return walk;
}

/// Calls `visit(index)` for this lane's share of the loads of a unit's slice.
template <class Visit>
__device__ void for_each_load(const Walk& walk, std::int64_t unit, std::int64_t slice, Visit visit) {
  const std::int64_t run = walk.run, gap = (walk.units - 1) * run;
  const std::int64_t first = slice * slice_loads + threadIdx.x % team;
  const int loads = static_cast<int>(min(walk.job.outer * run - first, std::int64_t{slice_loads}));
  std::int64_t index = first / run * gap + unit * run + first;
  if (run == 1 || walk.job.outer == 1) {
    const std::int64_t step = run == 1 ? team * walk.units : team;
#pragma unroll 4
    for (int done = 0; done < loads; done += team, index += step) visit(index);
    return;
  }
  std::int64_t within = first % run;
  for (int done = 0; done < loads; done += team) {
    visit(index);
    for (index += team, within += team; within >= run; within -= run) index += gap;
  }
}

template <class Stored, int size>
__device__ void read_pack(const void* data, std::int64_t offset, const void* minus, std::int64_t minus_offset,
                          Real<Stored>* values) {
  const auto own = load_pack<Stored, size>(data, offset);
  if (minus == nullptr) {
    for (int i = 0; i < size; ++i) values[i] = to_real(widen(own.elements[i]));
    return;
  }
  const auto other = load_pack<Stored, size>(minus, minus_offset);
  for (int i = 0; i < size; ++i) values[i] = real_difference(widen(own.elements[i]), widen(other.elements[i]));
}

template <class T>
__device__ T from_team(T value, int distance) {
  return __shfl_xor_sync(0xffU << lane() / team * team, value, distance);
}

/// A lane's sums for `width` channels.
template <int width>
struct LaneSums {
  float largest[width] = {};
  double squares[width] = {};
  int non_finite[width] = {};
};

/// Without `checks`, it takes every value for finite, and its squares show if one was not.
template <int width, bool checks, class Read>
__device__ LaneSums<width> sum_floats(const Walk& walk, std::int64_t unit, std::int64_t slice, Read read) {
  LaneSums<width> sums;
  for_each_load(walk, unit, slice, [&](std::int64_t index) {
    float values[pack];
    read(index * pack, values);
    for (int i = 0; i < pack; ++i) {
      if (checks && !is_finite(values[i])) values[i] = 0, ++sums.non_finite[i % width];
      const double value = values[i];
      sums.largest[i % width] = fmaxf(sums.largest[i % width], fabsf(values[i]));
      sums.squares[i % width] = fma(value, value, sums.squares[i % width]);
    }
  });
  return sums;
}

/// The same with no checks, for FP8. The hardware converts it to float16, and compares that, two values at a time.
template <int width, __nv_fp8_interpretation_t format>
__device__ LaneSums<width> sum_fp8(const Walk& walk, std::int64_t unit, std::int64_t slice) {
  const void* const data = walk.job.input.data;
  LaneSums<width> sums;
  unsigned largest[pack / 2] = {};
  for_each_load(walk, unit, slice, [&](std::int64_t index) {
    const auto words = load_pack<unsigned, pack / 4>(data, index * (pack / 4));
    for (int pair = 0; pair < pack / 2; ++pair) {
      const auto magnitudes = static_cast<std::uint16_t>((words.elements[pair / 2] & 0x7f7f7f7f) >> pair % 2 * 16);
      const __half2_raw halves = __nv_cvt_fp8x2_to_halfraw2(magnitudes, format);
      unsigned both;
      std::memcpy(&both, &halves, sizeof both);
      largest[pair] = __vmaxu2(largest[pair], both);
      double values[2];
      // CUDA has no function for this instruction, and would go through a float.
      asm("{.reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f64.f16 %0, x; cvt.f64.f16 %1, y;}"
          : "=d"(values[0]), "=d"(values[1])
          : "r"(both));
      for (int i = 0; i < 2; ++i) {
        double& squares = sums.squares[(2 * pair + i) % width];
        squares = fma(values[i], values[i], squares);
      }
    }
  });
  for (int i = 0; i < pack; ++i) {
    const Float16 half{static_cast<std::uint16_t>(largest[i / 2] >> i % 2 * 16)};
    sums.largest[i % width] = fmaxf(sums.largest[i % width], widen(half));
  }
  return sums;
}

/// The same for int8, in integers.
template <int width>
__device__ LaneSums<width> sum_int8(const Walk& walk, std::int64_t unit, std::int64_t slice) {
  const void* const data = walk.job.input.data;
  int largest[width] = {}, squares[width] = {};
  for_each_load(walk, unit, slice, [&](std::int64_t index) {
    const auto words = load_pack<int, pack / 4>(data, index * (pack / 4));
    for (int i = 0; i < pack; ++i) {
      const int word = words.elements[i / 4];
      const int square = __dp4a(word, word & static_cast<int>(0xffU << i % 4 * 8), 0);
      largest[i % width] = max(largest[i % width], square);
      squares[i % width] += square;
    }
  });
  LaneSums<width> sums;
  for (int i = 0; i < width; ++i) sums.largest[i] = sqrtf(largest[i]), sums.squares[i] = squares[i];
  return sums;
}

/// Adds up the team's sums and stores them, unless a value that was taken for finite was not.
template <bool checked, int width>
__device__ bool store(const Walk& walk, std::int64_t unit, std::int64_t slice, LaneSums<width> sums) {
  double all = 0;
  for (int i = 0; i < width; ++i) {
    for (int distance = team / 2; distance > 0; distance /= 2) {
      sums.largest[i] = fmaxf(sums.largest[i], from_team(sums.largest[i], distance));
      sums.squares[i] += from_team(sums.squares[i], distance);
      if (checked) sums.non_finite[i] += from_team(sums.non_finite[i], distance);
    }
    all += sums.squares[i];
  }
  if (!checked && !is_finite(all)) return false;
  if (threadIdx.x % team > 0) return true;
  const ChannelTable table = walk.job.table(slice);
  for (int i = 0; i < width; ++i)
    table.set(unit * width + i, {sums.largest[i], sums.squares[i], static_cast<double>(sums.non_finite[i])});
  return true;
}

/// Of `width` channels. The common types first try a loop of their own, with no choice inside.
template <int width>
__device__ void sum_packs(const Walk& walk, std::int64_t unit, std::int64_t slice) {
  const void* const data = walk.job.input.data;
  const void* const minus = walk.job.input.minus;
  const DType dtype = walk.job.input.dtype;
  const auto read_any = [&](std::int64_t position, float* values) {
    visit_dtype(dtype, [&]<class Stored>(Stored) {
      if constexpr (std::is_same_v<Real<Stored>, float>)
        read_pack<Stored, pack>(data, position, minus, position, values);
    });
  };
  const auto sum_as = [&]<class Stored>(Stored) {
    return sum_floats<width, false>(walk, unit, slice, [&](std::int64_t position, float* values) {
      read_pack<Stored, pack>(data, position, nullptr, 0, values);
    });
  };
  const auto first_try = [&] {
    if (minus == nullptr) {
      if (dtype == DType::float8_e4m3) return sum_fp8<width, __NV_E4M3>(walk, unit, slice);
      if (dtype == DType::float8_e5m2) return sum_fp8<width, __NV_E5M2>(walk, unit, slice);
      if (dtype == DType::int8) return sum_int8<width>(walk, unit, slice);
      if (dtype == DType::float32) return sum_as(float{});
      if (dtype == DType::bfloat16) return sum_as(BFloat16{});
      if (dtype == DType::float16) return sum_as(Float16{});
    }
    return sum_floats<width, false>(walk, unit, slice, read_any);
  };
  if (!store<false>(walk, unit, slice, first_try()))
    store<true>(walk, unit, slice, sum_floats<width, true>(walk, unit, slice, read_any));
}

__device__ void sum_singles(const Walk& walk, std::int64_t unit, std::int64_t slice) {
  const Input& input = walk.job.input;
  ChannelSums sums;
  for_each_load(walk, unit, slice, [&](std::int64_t index) {
    const std::int64_t offset = offset_in(input.layout, index);
    const std::int64_t minus_offset = input.minus != nullptr ? offset_in(input.minus_layout, index) : 0;
    visit_dtype(input.dtype, [&]<class Stored>(Stored) {
      Real<Stored> value;
      read_pack<Stored, 1>(input.data, offset, input.minus, minus_offset, &value);
      sums.add(value);
    });
  });
  for (int distance = team / 2; distance > 0; distance /= 2) {
    sums.add(
        {from_team(sums.absmax, distance), from_team(sums.squares, distance), from_team(sums.non_finite, distance)});
  }
  if (threadIdx.x % team == 0) walk.job.table(slice).set(unit, sums);
}

__device__ const Walk& walk_of_block(const Walk* walks, int count) {
  __shared__ int found;
  if (threadIdx.x == 0) {
    int low = 0;
    for (int high = count; high - low > 1;)
      (walks[(low + high) / 2].first_block <= blockIdx.x ? low : high) = (low + high) / 2;
    found = low;
  }
  __syncthreads();
  return fetch<Walk>([&] { return walks + found; });
}

__global__ void __launch_bounds__(threads) sum_slices(const Walk* walks, int count) {
  const Walk& walk = walk_of_block(walks, count);
  const std::int64_t place = ((blockIdx.x - walk.first_block) * threads + threadIdx.x) / team;
  const std::int64_t unit = place % walk.units, slice = place / walk.units;
  if (slice >= walk.job.slices) return;
  if (walk.load == Load::single) return sum_singles(walk, unit, slice);
  walk.load == Load::along ? sum_packs<1>(walk, unit, slice) : sum_packs<pack>(walk, unit, slice);
}

/// One column of blocks for each tensor.
__global__ void __launch_bounds__(threads) add_up_slices(const Walk* walks) {
  const ChannelJob& job = fetch<Walk>([&] { return walks + blockIdx.x; }).job;
  if (job.slices == 1) return;
  for (std::int64_t channel = blockIdx.y * threads + threadIdx.x; channel < job.channels;
       channel += gridDim.y * threads)
    job.add_up_slices(channel);
}

class Backend final : public GpuChannelBackend {
 public:
  void sum_channels(std::span<const ChannelJob> jobs, const Stream& stream) override {
    std::vector<Walk> walks;
    std::int64_t blocks = 0, partial_size = 0;
    for (const ChannelJob& job : jobs) {
      const Walk& walk = walks.emplace_back(walk_for(job, blocks));
      blocks += (walk.units * walk.job.slices * team + threads - 1) / threads;
      partial_size += walk.job.partial_size();
    }
    const Tensor partial = Tensor::empty({partial_size}, DType::float64, stream);
    for (double* next = partial.data<double>(); Walk & walk : walks)
      walk.job.partial = std::exchange(next, next + walk.job.partial_size());
    const TensorView table =
        TensorView{walks.data(), DType::uint8, {static_cast<std::int64_t>(walks.size() * sizeof(Walk))}}.to(stream);
    const auto* const uploaded = static_cast<const Walk*>(table.data());
    const auto count = static_cast<unsigned>(walks.size());

    const DeviceScope scope{stream};
    launch(sum_slices, {static_cast<unsigned>(blocks), threads}, stream, uploaded, static_cast<int>(count));
    constexpr unsigned blocks_for_a_tensor = 8;
    if (partial_size > 0) launch(add_up_slices, {{count, blocks_for_a_tensor}, threads}, stream, uploaded);
  }
};

}  // namespace

extern "C" SPOTTER_API GpuChannelBackend* spotter_cuda_channels() { return new Backend; }

}  // namespace spotter::detail::statistics::gpu
