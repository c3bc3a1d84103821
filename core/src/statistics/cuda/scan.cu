#include <cub/block/block_reduce.cuh>

#include "statistics/cuda/slots.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

using Reduce = cub::BlockReduce<TileSummary, block_threads>;

struct Shared {
  /// One atomic increment a value: since Ampere, lanes that increment the same counter do so together.
  unsigned counts[slots];
  unsigned kept;
  double scale;
  Reduce::TempStorage reduce;
};

/// Valid in thread 0.
__device__ __noinline__ TileSummary reduce(const TileSummary& own, Shared& shared) {
  return Reduce{shared.reduce}.Reduce(own, [](const TileSummary& a, const TileSummary& b) {
    return TileSummary{a.sum + b.sum,
                       a.squares + b.squares,
                       a.magnitudes + b.magnitudes,
                       a.scale,
                       fmin(a.min, b.min),
                       fmax(a.max, b.max),
                       a.nans + b.nans,
                       a.posinfs + b.posinfs,
                       a.neginfs + b.neginfs,
                       a.zeros + b.zeros,
                       0};
  });
}

__device__ void add_moments(TileSummary& own, double value, double shift) {
  const double deviation = value - shift;
  own.sum += deviation;
  own.squares = fma(deviation, deviation, own.squares);
  own.magnitudes += fabs(value);
}

template <class Stored>
__device__ TileSummary scan_tile(const Work& work, const Job& job, double shift, Shared& shared) {
  using T = Real<Stored>;
  const bool searches = has_search(job);
  const bool moments = work.moments;
  const unsigned last_place = job.kept_capacity - 1;
  Stored* const kept = kept_by<Stored>(work, job, blockIdx.x);
  const SlotFinder<T> find{searches ? &work.searches[job.search] : nullptr};

  TileSummary own{.scale = 1};
  T least = infinity<T>;
  T greatest = -infinity<T>;
  const auto visit = [&](const auto& pack) {
    T nearest_zero = infinity<T>;
    for (const Stored element : pack.elements) {
      least = fmin(least, to_real(element));
      greatest = fmax(greatest, to_real(element));
      nearest_zero = fmin(nearest_zero, fabs(to_real(element)));
    }
    if (nearest_zero == 0) {
      for (const Stored element : pack.elements) own.zeros += to_real(element) == 0 ? 1 : 0;
    }
    if (moments) {
      for (const Stored element : pack.elements) add_moments(own, to_real(element), shift);
    }
    if (!searches) return;
    for (const Stored element : pack.elements) {
      const auto [slot, is_step] = find(to_real(element));
      atomicAdd(&shared.counts[slot], 1);
      // A tile that overflows is read again, so it does not matter what its last place holds.
      if (is_step) kept[min(atomicAdd(&shared.kept, 1), last_place)] = element;
    }
  };
  Tile::of(job, blockIdx.x).for_each<Stored>(visit, [&](T x) {
    own.nans += x != x ? 1 : 0;
    own.posinfs += x > 0 ? 1 : 0;
    own.neginfs += x < 0 ? 1 : 0;
  });
  own.min = least;
  own.max = greatest;
  return own;
}

/// Sums a tile of float64 again if its squares left the range of a double.
__device__ void rescale(TileSummary& summary, const Job& job, double shift, Shared& shared) {
  if (threadIdx.x == 0) shared.scale = Centre::scale_for(fmax(fabs(shift), fmax(-summary.min, summary.max)));
  __syncthreads();
  const double scale = shared.scale;
  if (scale == 1) return;
  TileSummary own{};
  const auto visit = [&](const auto& pack) {
    for (const double x : pack.elements) add_moments(own, x * scale, shift * scale);
  };
  Tile::of(job, blockIdx.x).for_each<double>(visit, [](double) {});
  own = reduce(own, shared);
  summary.sum = own.sum;
  summary.squares = own.squares;
  summary.magnitudes = own.magnitudes;
  summary.scale = scale;
}

__global__ void __launch_bounds__(block_threads) scan_kernel(const __grid_constant__ Work work) {
  __shared__ Shared shared;
  const int index = work.job_of_tile[blockIdx.x];
  const Job& job = work.jobs[index];
  const int slots_used = has_search(job) ? slots : 0;
  const double shift = work.moments ? head_of(work, index).shift : 0;
  for (int slot = threadIdx.x; slot < slots_used; slot += block_threads) shared.counts[slot] = 0;
  if (threadIdx.x == 0) shared.kept = 0;

  const TileSummary own =
      visit_dtype(job.input.dtype, [&]<class Stored>(Stored) { return scan_tile<Stored>(work, job, shift, shared); });
  TileSummary summary = reduce(own, shared);
  if (work.moments && job.input.dtype == DType::float64) rescale(summary, job, shift, shared);
  __syncthreads();

  for (int slot = threadIdx.x; slot < slots_used; slot += block_threads) {
    if (const unsigned count = shared.counts[slot]; count > 0)
      atomicAdd(&work.searches[job.search].counts[slot], count);
  }
  if (threadIdx.x == 0) {
    summary.kept = shared.kept;
    work.summaries[blockIdx.x] = summary;
  }
}

}  // namespace

void scan(const Work& work, const Stream& stream) {
  launch(scan_kernel, {static_cast<unsigned>(work.tile_count), block_threads}, stream, work);
}

}  // namespace spotter::detail::statistics::gpu
