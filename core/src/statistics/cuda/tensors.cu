// The kernels that have one block for each tensor: start, merge and narrow.

#include "statistics/cuda/one_block.cuh"
#include "statistics/sampling.hpp"

namespace spotter::detail::statistics::gpu {
namespace {

/// How far from a percentile of the sample cells are kept, in standard deviations. Keeping whole cells adds to it, and
/// a miss costs only one more read by the whole grid.
constexpr double sigmas = 2.5;

template <class T>
__device__ void count_sample(const Job& job, unsigned* counts) {
  constexpr int in_flight = 8;
  const Source& source = job.source;
  const int samples = sample_size(job.source.size);
  const Strata strata{source.size, samples, 1};
  const auto count = [&](T value) {
    if (is_finite(value)) atomicAdd(&counts[cell_of(value)], 1);
  };
  const bool is_plain = source.dtype == dtype_of<T> && source.layouts == nullptr && source.minus == nullptr;
  int next = threadIdx.x;
  for (; is_plain && next + (in_flight - 1) * block_threads < samples; next += in_flight * block_threads) {
    Pack<T, 1> packs[in_flight];
    for (int i = 0; i < in_flight; ++i)
      packs[i] = load_pack<T, 1>(source.data, strata.position(next + i * block_threads));
    for (const auto& pack : packs) count(plus_zero(pack.elements[0]));
  }
  for (; next < samples; next += block_threads) count(value_at<T>(source, strata.position(next)));
}

/// Marks the cells that the sample expects the percentiles in, or none if their values would not fit.
template <class T>
__device__ void choose_kept_cells(const Work& work, const Job& job) {
  unsigned* const counts = dynamic_shared<BlockMemory>().counts;
  auto* const marks = reinterpret_cast<bool*>(dynamic_shared<BlockMemory>().list);
  clear(counts, cells);
  clear(reinterpret_cast<unsigned*>(marks), cells / 4);
  __syncthreads();
  count_sample<T>(job, counts);

  const RankIndex index{cells, [&](int order) { return counts[cell_at(order)]; }};
  const auto finite = static_cast<double>(index.total());
  for (int which = warp(); which < work.layout.fractions; which += block_warps) {
    // Lane 0 finds the lower end, and lane 1 the upper.
    int end = lane() == 0 ? 0 : cells - 1;
    if (lane() < 2) {
      const double fraction = work.fractions[which];
      const double reach = sigmas * sqrt(finite * fraction * (1 - fraction)) + 2;
      const double rank = fraction * finite + (lane() == 0 ? -reach : reach);
      if (rank >= 0 && rank < finite) end = index.find(static_cast<Count>(rank)).index;
    }
    const int last = __shfl_sync(all_lanes, end, 1);
    for (int order = __shfl_sync(all_lanes, end, 0) + lane(); order <= last; order += 32) {
      // A rank among the zeros is known from the counts alone.
      marks[cell_at(order)] = cell_at(order) != 0;
    }
  }
  __syncthreads();

  Count own = 0;
  Count marked = 0;
  for (int cell = threadIdx.x; cell < cells; cell += block_threads) own += marks[cell] ? counts[cell] : 0;
  sum_before(own, marked);
  const bool fits = marked * tile_size < Count{1} * job.kept_capacity * sample_size(job.source.size);
  for (int cell = threadIdx.x; cell < cells; cell += block_threads) {
    const unsigned bits = __ballot_sync(all_lanes, fits && marks[cell]);
    if (lane() == 0) search_head(work, job).kept_cells[cell / 32] = bits;
  }
}

__global__ void __launch_bounds__(block_threads, 1) start_kernel(const __grid_constant__ Work work) {
  const Job& job = job_at(work, blockIdx.x);
  double* const record = record_of(work, job);
  for (int bin = work.layout.histogram() + threadIdx.x; bin < work.layout.width(); bin += block_threads)
    record[bin] = 0;
  if (job.method == Method::patterns) return Counters{work, job}.clear(job.counters);
  visit_real(job.source.dtype, [&]<class T>(T) {
    if (job.method == Method::one_block) {
      const auto rank_of = [&](int place, double finite) { return wanted_rank(work, place, finite); };
      const Summary& all = measure_in_block<T>(job.source, work.places(), rank_of, record + RecordLayout::order(),
                                               work.moments, work.kurtosis, Hasher{work, job});
      if (threadIdx.x == 0) write_head(work, job, all);
    } else if (work.places() > 0) {
      Counters{work, job}.clear(cells);
      choose_kept_cells<T>(work, job);
    }
  });
}

/// Decides what `refine` does next, once the targets are aimed.
template <class T>
__device__ void prepare_round(const Work& work, const Job& job, const Search<T>& search, int rounds_left, bool is_first,
                              bool missed) {
  const Count inside = search.plan_round(job.counters, rounds_left);
  Round next = search.round;
  const bool leaves_open = rounds_left == 1 && next.shift > 0;
  next.lists = inside <= (leaves_open ? job.counters * sizeof(unsigned) / sizeof(T) : KeyList<T>::capacity);
  // Later rounds have a witness for a pivot, which may take most of the values.
  const bool may_fit = !is_first || inside * tile_size < Count{1} * job.kept_capacity * job.source.size;
  next.keeps = next.shift > 0 && rounds_left > 1 && may_fit;
  next.missed = missed;
  if (!next.lists) Counters{work, job}.clear(next.intervals * next.row);
  if (threadIdx.x == 0) {
    search_head(work, job).round = next;
    search_head(work, job).listed = 0;
  }
}

__global__ void __launch_bounds__(block_threads, 1) merge_kernel(const __grid_constant__ Work work, int rounds_left) {
  __shared__ Round round;
  const Job& job = job_at(work, blockIdx.x);
  const auto combine = [](Summary a, Summary b) { return add_to(a, b), a; };
  Summary own = no_values();
  for (int tile = threadIdx.x; std::int64_t{tile} * tile_size < job.source.size; tile += block_threads) {
    own = combine(own, work.summaries[job.first_tile + tile]);
  }
  give_for_warp(std::int64_t{32} * warp() * tile_size < job.source.size ? warp_reduce(own, combine) : own);
  const Summary& all = combine_warps();
  const Counters counters{work, job};
  if (threadIdx.x == 0) {
    Summary head = all;
    if (work.places() > 0) head.zeros = static_cast<double>(counters(0));
    write_head(work, job, head);
  }
  if (work.places() == 0) return;

  const RankIndex index{cells, [&](int order) { return counters(cell_at(order)); }};
  visit_real(job.source.dtype, [&]<class T>(T) {
    const Search<T> search = search_of<T>(work, job, round);
    bool missed = false;
    for (int place = threadIdx.x; place < work.places(); place += block_threads) {
      search.targets[place].count = 0;
      if (all.finite == 0) continue;
      const auto found = index.find(wanted_rank(work, place, all.finite));
      const int cell = cell_at(found.index);
      search.aim(place, interval_of_cell<T>(cell, all), found.rank, found.count);
      missed |= search.targets[place].count > 0 && (search_head(work, job).kept_cells[cell / 32] >> cell % 32 & 1) == 0;
    }
    prepare_round(work, job, search, rounds_left, true, __syncthreads_or(missed) != 0);
  });
}

template <class T>
__device__ void narrow_tensor(const Work& work, const Job& job, Round& round, int rounds_left) {
  __shared__ Source source;
  const Search<T> search = search_of<T>(work, job, round);
  const Counters counters{work, job};
  const bool listed = round.lists;
  if (!listed) {
    search.narrow(counters);
    if (rounds_left > 0) return prepare_round(work, job, search, rounds_left, false, false);
    if (round.shift == 0) return;
  }
  // The tensor itself is the last resort. The plan has enough rounds to make that all but impossible.
  if (threadIdx.x == 0) {
    source = listed ? Source{counters.low, nullptr, nullptr, search_head(work, job).listed, dtype_of<T>} : job.source;
    search_head(work, job).round.intervals = 0;
  }
  bool is_open = false;
  for (int place = threadIdx.x; place < work.places(); place += block_threads)
    is_open |= search.targets[place].count > 0;
  if (__syncthreads_or(is_open) == 0) return;
  const auto rank_of = [&](int place, double finite) {
    const Target& target = search.targets[place];
    return target.count == 0 ? not_wanted : listed ? target.before + target.rank : wanted_rank(work, place, finite);
  };
  measure_in_block<T>(source, work.places(), rank_of, search.results);
}

__global__ void __launch_bounds__(block_threads, 1) narrow_kernel(const __grid_constant__ Work work, int rounds_left) {
  const Job& job = job_at(work, blockIdx.x);
  Round& round = fetch<Round>([&] { return &search_head(work, job).round; });
  if (round.intervals == 0) return;
  visit_real(job.source.dtype, [&]<class T>(T) { narrow_tensor<T>(work, job, round, rounds_left); });
}

}  // namespace

void start(const Work& work, const Stream& stream) {
  const auto jobs = static_cast<unsigned>(work.by_patterns.first_job + work.by_patterns.jobs);
  launch_large(start_kernel, {jobs, block_threads, sizeof(BlockMemory)}, sizeof(BlockMemory), stream, work);
}

void merge(const Work& work, int rounds_left, const Stream& stream) {
  launch(merge_kernel, {static_cast<unsigned>(work.by_grid.jobs), block_threads}, stream, work, rounds_left);
}

void narrow(const Work& work, int rounds_left, const Stream& stream) {
  const Grid grid{static_cast<unsigned>(work.by_grid.jobs), block_threads, sizeof(BlockMemory)};
  launch_large(narrow_kernel, grid, sizeof(BlockMemory), stream, work, rounds_left);
}

}  // namespace spotter::detail::statistics::gpu
