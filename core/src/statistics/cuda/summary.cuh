#pragma once

// Counts, extrema and moments. Every sum is taken in a fixed order, so the moments are the same in each run.

#include "statistics/cuda/hasher.cuh"

namespace spotter::detail::statistics::gpu {

/// A scale only falls as values come in, so nothing but zeros has the largest.
__device__ inline double scale_for(double absmax) { return Centre::scale_for(fmax(absmax, 0x1p-1000)); }

__device__ inline Summary no_values() {
  return {.min = infinity<double>, .max = -infinity<double>, .scale = scale_for(0)};
}

__device__ inline void rescale(auto& sums, double scale, bool higher = true) {
  if (scale == sums.scale) return;
  // The reciprocal of a power of two needs no division.
  const double ratio = scale * __hiloint2double(2 * (1023 << 20) - __double2hiint(sums.scale), 0);
  sums.scale = scale;
  sums.shift *= ratio;
  sums.sum *= ratio;
  sums.squares = sums.squares * ratio * ratio;
  sums.magnitudes *= ratio;
  if (!higher) return;
  sums.cubes = sums.cubes * ratio * ratio * ratio;
  sums.fourths = sums.fourths * ratio * ratio * ratio * ratio;
}

/// Adds `b` to `a`, about whichever shift is nearer to the mean of both.
__device__ inline void add_to(Summary& a, Summary& b) {
  rescale(a, fmin(a.scale, b.scale));
  rescale(b, a.scale);
  const double apart = b.shift - a.shift;
  const double about_a = a.sum + b.sum + b.finite * apart;
  const double about_b = a.sum + b.sum - a.finite * apart;
  const bool to_a = b.finite == 0 || (a.finite > 0 && fabs(about_a) <= fabs(about_b));
  const HigherSums of_a = HigherSums::moved(a, a.finite, to_a ? 0 : -apart);
  const HigherSums of_b = HigherSums::moved(b, b.finite, to_a ? apart : 0);
  a.cubes = of_a.cubes + of_b.cubes;
  a.fourths = of_a.fourths + of_b.fourths;
  a.squares += b.squares + apart * (to_a ? 2 * b.sum + b.finite * apart : a.finite * apart - 2 * a.sum);
  a.sum = to_a ? about_a : about_b;
  a.shift = to_a ? a.shift : b.shift;
  a.magnitudes += b.magnitudes;
  a.finite += b.finite;
  a.posinfs += b.posinfs;
  a.neginfs += b.neginfs;
  a.zeros += b.zeros;
  a.min = fmin(a.min, b.min);
  a.max = fmax(a.max, b.max);
}

__device__ inline Summary* warp_summaries() {
  __shared__ Summary summaries[block_warps];
  return summaries;
}

/// Lane 0 gives its warp's part of what combine_warps() returns.
__device__ inline void give_for_warp(const Summary& own) {
  if (lane() == 0) warp_summaries()[warp()] = own;
}

/// The block waits here, and every thread may read the result.
__device__ inline const Summary& combine_warps() {
  Summary* const summaries = warp_summaries();
  __syncthreads();
  if (warp() == 0) {
#pragma unroll 1
    for (int stride = block_warps / 2; stride > 0; stride /= 2) {
      if (lane() < stride) add_to(summaries[lane()], summaries[lane() + stride]);
      __syncwarp();
    }
  }
  __syncthreads();
  return summaries[0];
}

__device__ inline void write_head(const Work& work, const Job& job, const Summary& all) {
  const double nans = static_cast<double>(job.source.size) - all.finite - all.posinfs - all.neginfs;
  const double scale = all.zeros == all.finite ? 1 : all.scale;
  *reinterpret_cast<RecordHead*>(record_of(work, job)) = {
      nans,      all.posinfs, all.neginfs, all.zeros,      all.min,   all.max,    scale,
      all.shift, all.sum,     all.squares, all.magnitudes, all.cubes, all.fourths};
}

/// One thread's part of a Summary. A warp shares its scale, and its shift, which is one of its first values.
template <class T>
struct Totals {
  /// Whether the moments go on to the fourth.
  const bool higher;
  int finite = 0, posinfs = 0, neginfs = 0, zeros = 0;
  T min = infinity<T>, max = -infinity<T>;
  double scale = std::is_same_v<T, double> ? scale_for(0) : 1;
  /// The shift is NaN until the warp has met a finite value.
  double shift = not_a_number<double>, sum = 0, squares = 0, magnitudes = 0, cubes = 0, fourths = 0;

  /// The whole warp calls it. `counts(value)` says whether a value is finite.
  __device__ void add(const auto& values, auto counts, bool moments) {
    for (const T value : values) {
      if (counts(value)) {
        ++finite;
        min = fmin(min, value);
        max = fmax(max, value);
      } else {
        posinfs += value > 0 ? 1 : 0;
        neginfs += value < 0 ? 1 : 0;
      }
    }
    if (!moments) return;
    follow_values();
    higher ? add_moments<true>(values, counts) : add_moments<false>(values, counts);
  }

  template <bool to_fourth>
  __device__ void add_moments(const auto& values, auto counts) {
    for (const T value : values) {
      if (!counts(value)) continue;
      const double scaled = std::is_same_v<T, double> ? value * scale : value;
      const double deviation = scaled - shift;
      sum += deviation;
      squares = fma(deviation, deviation, squares);
      magnitudes += fabs(scaled);
      if constexpr (to_fourth) {
        const double square = deviation * deviation;
        cubes = fma(square, deviation, cubes);
        fourths = fma(square, square, fourths);
      }
    }
  }

  __device__ void follow_values() {
    if constexpr (std::is_same_v<T, double>) {
      const double own = scale_for(fmax(-min, max));
      while (const unsigned lower = __ballot_sync(all_lanes, own < scale)) {
        rescale(*this, __shfl_sync(all_lanes, own, __ffs(lower) - 1), higher);
      }
    }
    if (!isnan(shift)) return;
    if (const unsigned with_values = __ballot_sync(all_lanes, finite > 0)) {
      shift = __shfl_sync(all_lanes, min, __ffs(with_values) - 1) * scale;
    }
  }

  /// Valid in lane 0.
  [[nodiscard]] __device__ Summary of_warp() const {
    if (!__any_sync(all_lanes, finite + posinfs + neginfs > 0)) return no_values();
    const auto total = [](auto own) { return static_cast<double>(warp_reduce(own)); };
    return {total(finite),
            total(posinfs),
            total(neginfs),
            total(zeros),
            warp_reduce(min, [](T a, T b) { return fmin(a, b); }),
            warp_reduce(max, [](T a, T b) { return fmax(a, b); }),
            scale,
            isnan(shift) ? 0 : shift,
            total(sum),
            total(squares),
            total(magnitudes),
            higher ? total(cubes) : 0,
            higher ? total(fourths) : 0};
  }
};

/// Adds this thread's values of a tile to `totals`. Whole warps also call `visit(values, counts)`, as Totals::add.
template <int packs, class T, class Hash, class Visit>
__device__ void add_tile(Totals<T>& totals, Hash& hasher, const Tile& tile, bool moments, Visit visit) {
  const auto add_group = [&]<int size>(const T(&values)[size]) {
    const auto add = [&](auto counts) {
      totals.add(values, counts, moments);
      visit(values, counts);
    };
    if constexpr (size > 1) {
      // One test clears nearly all groups. A sum that overflows only takes the careful way.
      T sum = values[0];
      for (int i = 1; i < size; ++i) sum += values[i];
      if (__all_sync(all_lanes, is_finite(sum))) return add([](T) { return true; });
    }
    add([](T value) { return is_finite(value); });
  };
  tile.for_each_group<T, packs>(add_group, hasher);
}

}  // namespace spotter::detail::statistics::gpu
