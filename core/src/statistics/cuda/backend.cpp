// Chooses each tensor's method, lays out the scratch memory, and queues the kernels.

#include <algorithm>
#include <utility>

#include "runtime/cuda/calls.hpp"
#include "statistics/count_request.hpp"
#include "statistics/cuda/work.hpp"

namespace spotter::detail::statistics::gpu {
namespace {

/// Half the width of a bracket in standard deviations. One block then reads a whole tensor after a miss, so misses
/// are made rare: about one tensor in 2,000 at the default percentiles, which keep 14% of the values.
constexpr double sigmas = 4;

// Shares of a tensor, in 32nds, that together with its Search stay under a quarter.
constexpr std::int64_t kept_share = 6;
constexpr std::int64_t gathered_share = 1;

/// Tensors with fewer bytes than this take their Search, and some more room to gather, from a fixed allowance.
constexpr std::size_t pays_for_itself = std::size_t{4} << 20;
constexpr int searches_allowed = 512;
constexpr std::int64_t gathered_allowance = 32768;

template <class T>
Tensor copy_to(const Stream& stream, const std::vector<T>& table) {
  const TensorView bytes{table.data(), DType::uint8, {static_cast<std::int64_t>(table.size() * sizeof(T))}};
  Tensor copy = Tensor::empty(bytes.shape(), DType::uint8, stream);
  copy.copy_from(bytes);
  return copy;
}

/// Hands out aligned offsets within one allocation.
class Arena {
 public:
  std::size_t take(std::size_t bytes) {
    return std::exchange(size_, size_ + (bytes + alignment - 1) / alignment * alignment);
  }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  static constexpr std::size_t alignment = 32;
  std::size_t size_ = 0;
};

class Plan final : public DevicePlan {
 public:
  Plan(const std::vector<Input>& inputs, const Request& request, const Stream& stream) : stream_{stream} {
    work_.moments = request.moments;
    work_.layout = request.layout();
    const std::vector<SampleRange> ranges = cover(request.fractions, gpu_sample_size<float>, sigmas);
    std::copy(ranges.begin(), ranges.end(), work_.ranges);
    work_.range_count = static_cast<int>(ranges.size());
    brackets_fit_ = share_of(ranges, gpu_sample_size<float>) < 0.9 * kept_share / 32;

    std::vector<Job> jobs;
    std::vector<int> job_of_tile;
    std::vector<int> selecting_jobs;
    for (const Input& input : inputs) {
      const auto index = static_cast<int>(jobs.size());
      const std::int64_t tiles = (input.size + tile_size - 1) / tile_size;
      Job& job =
          jobs.emplace_back(Job{input, choose_method(input), static_cast<int>(job_of_tile.size()), 0, 0, 0, 0, 0});
      job_of_tile.insert(job_of_tile.end(), tiles, index);
      if (job.method == Method::brackets || job.method == Method::eighths) give_room(job, tiles);
      if (job.method > Method::sort) selecting_jobs.push_back(index);
    }
    work_.job_count = static_cast<int>(jobs.size());
    work_.tile_count = static_cast<int>(job_of_tile.size());
    work_.selecting_count = static_cast<int>(selecting_jobs.size());
    searches_offset_ = scratch_.take(search_count_ * sizeof(Search));
    summaries_offset_ = scratch_.take(job_of_tile.size() * sizeof(TileSummary));

    work_.jobs = upload(jobs);
    work_.job_of_tile = upload(job_of_tile);
    work_.selecting_jobs = upload(selecting_jobs);
    work_.fractions = upload(request.fractions);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return scratch_.size(); }

  [[nodiscard]] std::size_t table_bytes() const override {
    std::size_t bytes = 0;
    for (const Tensor& table : tables_) bytes += table.bytes();
    return bytes;
  }

  void run(std::byte* scratch, double* records) override {
    const DeviceScope scope{stream_};
    Work work = work_;
    work.buffers = scratch;
    work.searches = reinterpret_cast<Search*>(scratch + searches_offset_);
    work.summaries = reinterpret_cast<TileSummary*>(scratch + summaries_offset_);
    work.records = records;

    if (work.moments || work.layout.fractions > 0) sample(work, stream_);
    if (work.tile_count > 0) scan(work, stream_);
    merge(work, stream_);
    if (search_count_ > 0) gather(work, stream_);
    if (work.selecting_count > 0) select(work, stream_);
    if (work.tile_count > 0 && work.layout.width() > work.layout.histogram()) count_bins(work, stream_);
  }

 private:
  Method choose_method(const Input& input) {
    const bool wide = is_wide(input.dtype);
    if (work_.layout.fractions == 0) return Method::none;
    if (input.size <= (wide ? gpu_sample_size<double> : gpu_sample_size<float>)) return Method::sort;
    if (input.size * size_of(input.dtype) < pays_for_itself && ++allowed_count_ > searches_allowed)
      return Method::direct;
    // A sample of doubles is half as large, and its brackets too wide.
    return brackets_fit_ && !wide ? Method::brackets : Method::eighths;
  }

  void give_room(Job& job, std::int64_t tiles) {
    const auto element_bytes = static_cast<std::int64_t>(size_of(job.input.dtype));
    const std::int64_t size = job.input.size;
    const bool keeps = job.method == Method::brackets;
    job.search = search_count_++;
    job.kept_capacity = keeps ? static_cast<int>(std::min<std::int64_t>(size, tile_size) / 32 * kept_share) : 1;
    job.kept_offset = scratch_.take(tiles * job.kept_capacity * element_bytes);
    job.gathered_capacity = std::max(size / 32 * (keeps ? gathered_share : gathered_share + kept_share),
                                     gathered_allowance / element_bytes);
    job.gathered_offset = scratch_.take(job.gathered_capacity * element_bytes);
  }

  template <class T>
  const T* upload(const std::vector<T>& table) {
    return static_cast<const T*>(tables_.emplace_back(copy_to(stream_, table)).data());
  }

  Stream stream_;
  /// All but the pointers that run() is given.
  Work work_{};
  std::vector<Tensor> tables_;
  Arena scratch_;
  std::size_t searches_offset_ = 0;
  std::size_t summaries_offset_ = 0;
  int search_count_ = 0;
  int allowed_count_ = 0;
  bool brackets_fit_ = false;
};

class Backend final : public StatisticsBackend {
 public:
  std::unique_ptr<DevicePlan> prepare(const std::vector<Input>& inputs, const Request& request, const Stream& stream,
                                      const EngineOptions&) override {
    return std::make_unique<Plan>(inputs, request, stream);
  }

  void count(const std::vector<CountRequest>& shards, const std::vector<Window>& windows, const TensorView& counters,
             const EngineOptions&) override {
    std::vector<CountTile> tiles;
    for (std::int64_t shard = 0; shard < std::ssize(shards); ++shard) {
      for (std::int64_t start = 0; start < shards[shard].input.size; start += tile_size)
        tiles.push_back({shard, start});
    }
    const Stream& stream = counters.stream();
    const std::array tables{copy_to(stream, shards), copy_to(stream, windows), copy_to(stream, tiles)};
    const DeviceScope scope{stream};
    count_shards(static_cast<const CountRequest*>(tables[0].data()), static_cast<const Window*>(tables[1].data()),
                 {static_cast<const CountTile*>(tables[2].data()), tiles.size()}, shards.front().bins, counters);
  }
};

}  // namespace

extern "C" SPOTTER_API StatisticsBackend* spotter_cuda_statistics() { return new Backend; }

}  // namespace spotter::detail::statistics::gpu
