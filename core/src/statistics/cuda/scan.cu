// The main pass over float32 and wider types, and over differences.

#include "statistics/cuda/search.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

/// Four loads of 16 bytes are in flight for each thread.
constexpr int packs = 4;

/// Under the 64 KB that a block can have on compute capability 7.5.
struct Shared {
  /// Since Ampere, lanes that increment the same counter do so together, so ties cost no more.
  unsigned counts[cells];
  std::uint8_t keeps[cells];
  alignas(8) std::byte queues[10 * sizeof(float) * block_threads];
  /// Where the tile keeps its values, and how many it has wanted to keep.
  void* buffer;
  unsigned capacity, kept;
};

/// Gathers the values to keep in a column of shared memory for each lane, with no branch, atomic or bank conflict. A
/// warp writes its columns out together, and so in whole sectors.
template <class T>
class Queue {
 public:
  __device__ explicit Queue(Shared& shared) : shared_{shared} {}

  __device__ void push_if(unsigned keep, T value) {
    at(end_) = value;
    end_ += keep * row_bytes;
  }

  /// The whole warp calls it, at least once for each pack.
  __device__ void make_room() {
    if (__all_sync(all_lanes, end_ < sizeof(Shared::queues) - (pack_size<T> - 1) * row_bytes)) return;
    flush();
  }

  __device__ void flush() {
    const unsigned total = warp_reduce(end_ / row_bytes);
    unsigned next = __shfl_sync(all_lanes, lane() == 0 ? atomicAdd(&shared_.kept, total) + total : 0, 0);
    // A tile that overflows is read again, so it needs nothing more written.
    if (next > shared_.capacity) end_ %= row_bytes;
    T* const buffer = static_cast<T*>(shared_.buffer);
    __builtin_assume(__isGlobal(buffer));
    // Each row of the queues goes below the one before.
#pragma unroll 1
    for (unsigned filled = 0; (filled = __ballot_sync(all_lanes, end_ >= row_bytes)) != 0; next -= __popc(filled)) {
      if (end_ >= row_bytes) buffer[next - __popc(filled >> lane())] = at(end_ -= row_bytes);
    }
  }

 private:
  static constexpr unsigned row_bytes = block_threads * sizeof(T);

  __device__ T& at(unsigned offset) { return *reinterpret_cast<T*>(shared_.queues + offset); }

  Shared& shared_;
  unsigned end_ = threadIdx.x * sizeof(T);
};

/// From a bit for each cell to a byte, which takes fewer instructions to look up.
__device__ void unpack_kept_cells(const SearchHead& head, Shared& shared) {
  static_assert(cells == 16 * block_threads);
  const unsigned bits = reinterpret_cast<const std::uint16_t*>(head.kept_cells)[threadIdx.x];
  const auto spread = [&](int first) { return (bits >> first & 15) * 0x204081U & 0x1010101U; };
  reinterpret_cast<uint4*>(shared.keeps)[threadIdx.x] = {spread(0), spread(4), spread(8), spread(12)};
}

template <class T, bool extras>
__device__ Summary scan_tile(const Work& work, const Job& job, int index, Shared& shared) {
  const Tile tile = Tile::of(job.source, std::int64_t{index - job.first_tile} * tile_size);
  Totals<T> totals{extras && work.kurtosis};
  auto hasher = make_hasher<extras>(work, job);
  Queue<T> queue{shared};
  add_tile<packs>(totals, hasher, tile, work.moments, [&]<int size>(const T(&values)[size], auto counts) {
    if (work.places() == 0) {
      for (const T value : values) totals.zeros += value == 0 ? 1 : 0;
      return;
    }
#pragma unroll
    for (int i = 0; i < size; ++i) {
      if (const T value = values[i]; counts(value)) {
        const unsigned cell = cell_of(value);
        const unsigned keep = shared.keeps[cell];
        atomicAdd(&shared.counts[cell], 1);
        queue.push_if(keep, value);
      }
      if (size == 1 || (i + 1) % pack_size<T> == 0) queue.make_room();
    }
  });
  if (work.places() > 0) queue.flush();
  hasher.finish();
  return totals.of_warp();
}

/// With `extras` it can also take the kurtosis and the fingerprint.
template <class T, bool extras>
__global__ void __launch_bounds__(block_threads, 2) scan_kernel(const __grid_constant__ Work work, int first_tile) {
  Shared& shared = dynamic_shared<Shared>();
  const int index = first_tile + blockIdx.x;
  const Job& job = job_of_tile(work, index);
  if (work.places() > 0) {
    clear(shared.counts, cells);
    unpack_kept_cells(search_head(work, job), shared);
    if (threadIdx.x == 0) {
      shared.buffer = kept_by<T>(work, job, index);
      shared.capacity = job.kept_capacity;
      shared.kept = 0;
    }
    __syncthreads();
  }
  give_for_warp(scan_tile<T, extras>(work, job, index, shared));
  const Summary& summary = combine_warps();
  if (threadIdx.x == 0) work.summaries[index] = summary;
  if (work.places() == 0) return;
  if (threadIdx.x == 0) work.kept[index] = shared.kept;
  Counters{work, job}.add_all(shared.counts, cells);
}

}  // namespace

void scan(const Work& work, const Stream& stream) {
  const auto scan_tiles = [&](auto kernel, int first, int end) {
    const Grid grid{static_cast<unsigned>(end - first), block_threads, work.places() > 0 ? sizeof(Shared) : 0};
    if (first < end) launch_large(kernel, grid, sizeof(Shared), stream, work, first);
  };
  const bool extras = work.kurtosis || work.layout.has_fingerprint;
  scan_tiles(extras ? scan_kernel<float, true> : scan_kernel<float, false>, 0, work.float_tiles);
  scan_tiles(extras ? scan_kernel<double, true> : scan_kernel<double, false>, work.float_tiles, work.by_grid.tiles);
}

}  // namespace spotter::detail::statistics::gpu
