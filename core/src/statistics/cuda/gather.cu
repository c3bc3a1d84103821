#include "statistics/cuda/slots.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

template <class Stored>
__device__ void gather_tile(const Work& work, const Job& job, const std::uint32_t* marked) {
  Search& search = work.searches[job.search];
  const SlotFinder<Real<Stored>> find{&search};
  Stored* const gathered = reinterpret_cast<Stored*>(work.buffers + job.gathered_offset);
  const int kept = work.summaries[blockIdx.x].kept;
  const Tile source = kept <= job.kept_capacity ? Tile{kept_by<Stored>(work, job, blockIdx.x), nullptr, 0, kept}
                                                : Tile::of(job, blockIdx.x);

  const auto visit = [&](const auto& pack) {
    for (const Stored element : pack.elements) {
      const unsigned slot = find(to_real(element)).slot;
      if ((marked[slot / 32] >> slot % 32 & 1) != 0) gathered[atomicAdd(&search.cursors[slot], 1)] = element;
    }
  };
  source.for_each<Stored>(visit, [](Real<Stored>) {});
}

__global__ void __launch_bounds__(block_threads) gather_kernel(const __grid_constant__ Work work) {
  __shared__ std::uint32_t marked[slots / 32];
  const Job& job = work.jobs[work.job_of_tile[blockIdx.x]];
  if (!has_search(job)) return;
  if (threadIdx.x < slots / 32) marked[threadIdx.x] = work.searches[job.search].marked[threadIdx.x];
  visit_dtype(job.input.dtype, [&]<class Stored>(Stored) { gather_tile<Stored>(work, job, marked); });
}

}  // namespace

void gather(const Work& work, const Stream& stream) {
  launch(gather_kernel, {static_cast<unsigned>(work.tile_count), block_threads}, stream, work);
}

}  // namespace spotter::detail::statistics::gpu
