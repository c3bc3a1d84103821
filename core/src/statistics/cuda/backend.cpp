// Chooses each tensor's method, lays out the scratch memory, and queues the kernels.

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/cuda/calls.hpp"
#include "statistics/count_request.hpp"
#include "statistics/cuda/work.hpp"

namespace spotter::detail::statistics::gpu {
namespace {

/// One block measures a tensor of up to a tile of float32. The grid's counters would cost more traffic than its values.
constexpr std::int64_t most_bytes_for_one_block = 4 * tile_size;
/// The same for 8-bit types, which have only 256 counters.
constexpr std::int64_t most_bytes_for_one_block_8_bit = 8192;

/// A tensor may use a quarter of its own bytes, and an equal share of this.
constexpr std::int64_t allowance = 36'000'000;

/// Normal values fill less than half of this, but the tiles of real tensors differ.
constexpr std::int64_t most_kept = std::int64_t{tile_size} / 16 * 3;

/// Each round is two of at most 16 launches.
constexpr int most_launches = 16;
constexpr int most_rounds = 5;

/// How many bits of a key a cell leaves open. Float64 beyond the range of float32 shares a few wide cells.
int open_bits(DType dtype) { return is_wide(dtype) ? 62 : bits_in_cell; }

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

std::int64_t bytes_of(const Input& input) { return input.size * static_cast<std::int64_t>(size_of(input.dtype)); }

bool has_patterns(const Input& input) { return size_of(input.dtype) <= 2 && input.minus == nullptr; }

bool is_small(const Input& input) {
  const bool has_few_patterns = has_patterns(input) && size_of(input.dtype) == 1;
  return bytes_of(input) <= (has_few_patterns ? most_bytes_for_one_block_8_bit : most_bytes_for_one_block);
}

/// The rounds that are enough for any values.
int rounds_for(const Job& job, int places) {
  const int digit_bits = std::bit_width(static_cast<unsigned>(job.counters / places - 2)) - 1;
  // More rounds allow narrower digits, which keep the counters of many percentiles in shared memory.
  return std::max(static_cast<int>(divide_up(open_bits(job.source.dtype), digit_bits)), places > 16 ? most_rounds : 2);
}

template <class T>
Tensor copy_to(const Stream& stream, const std::vector<T>& table) {
  const TensorView bytes{table.data(), DType::uint8, {static_cast<std::int64_t>(table.size() * sizeof(T))}};
  Tensor copy = Tensor::empty(bytes.shape(), DType::uint8, stream);
  copy.copy_from(bytes);
  return copy;
}

class Plan final : public DevicePlan {
 public:
  Plan(const std::vector<Input>& inputs, const Request& request, const Stream& stream) : stream_{stream} {
    const DeviceScope scope{stream_};
    work_.moments = request.moments;
    work_.kurtosis = request.kurtosis;
    work_.layout = request.layout();
    work_.padded_places = std::max(padded(work_.places()), 4);  // Keeps what follows them aligned.
    std::vector<Job> jobs = describe(inputs);
    const std::int64_t share =
        allowance / std::max<std::int64_t>(std::ssize(inputs) - std::ranges::count_if(inputs, is_small), 1);
    for (Job& job : jobs) {
      if (const Input& input = inputs[job.record]; !is_small(input)) give_room(job, input, bytes_of(input) / 4 + share);
    }
    std::ranges::stable_sort(jobs, {}, [](const Job& job) { return std::pair{job.method, is_wide(job.source.dtype)}; });
    work_.job_of_tile = upload(cut_into_tiles(jobs));
    work_.jobs = upload(jobs);
    work_.fractions = upload(request.fractions);
    if (request.fingerprint) {
      std::vector<Positions> positions(inputs.size());
      std::ranges::transform(inputs, positions.begin(), &Input::positions);
      work_.positions = upload(positions);
    }
    limit_rounds(jobs);
    summaries_offset_ = take(work_.by_grid.tiles * sizeof(Summary));
    kept_offset_ = take(work_.by_grid.tiles * sizeof(unsigned));
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return scratch_bytes_; }

  [[nodiscard]] std::size_t table_bytes() const override {
    std::size_t bytes = 0;
    for (const Tensor& table : tables_) bytes += table.bytes();
    return bytes;
  }

  void run(std::byte* scratch, double* records) override { run_on(stream_, scratch, records); }

  void run_on(const Stream& stream, std::byte* scratch, double* records) override {
    const DeviceScope scope{stream};
    Work work = work_;
    work.scratch = scratch;
    work.summaries = reinterpret_cast<Summary*>(scratch + summaries_offset_);
    work.kept = reinterpret_cast<unsigned*>(scratch + kept_offset_);
    work.records = records;

    start(work, stream);
    if (work.by_patterns.jobs > 0) {
      count_patterns(work, stream);
      read_patterns(work, stream);
    }
    if (work.by_grid.jobs > 0) {
      scan(work, stream);
      merge(work, rounds_, stream);
    }
    for (int rounds_left = rounds_ - 1; rounds_left >= 0; --rounds_left) {
      refine(work, stream);
      narrow(work, rounds_left, stream);
    }
    if (counts_bins()) count_bins(work, stream);
  }

 private:
  [[nodiscard]] bool counts_bins() const {
    return work_.layout.hash() > work_.layout.histogram() && work_.by_patterns.first_tile > 0;
  }

  /// The launches allow enough rounds for float32, and for wider types at the default percentiles. Otherwise one block
  /// finishes what is left, which takes values that crowd together at many scales without being ties. That block counts
  /// in 32 bits, so a huge tensor gets its rounds regardless.
  void limit_rounds(const std::vector<Job>& jobs) {
    if (std::ranges::any_of(jobs,
                            [](const Job& job) { return job.method == Method::grid && job.source.size >> 30 != 0; }))
      return;
    const bool two_scans = work_.float_tiles > 0 && work_.float_tiles < work_.by_grid.tiles;
    const int others = 3 + (work_.by_patterns.jobs > 0 ? 2 : 0) + (two_scans ? 1 : 0) + (counts_bins() ? 1 : 0);
    rounds_ = std::min({rounds_, most_rounds, (most_launches - others) / 2});
  }

  /// A job of one block for each input.
  std::vector<Job> describe(const std::vector<Input>& inputs) {
    const auto is_strided = [](const Input& input) {
      return input.size > 0 && !(input.layout.contiguous() && input.minus_layout.contiguous());
    };
    std::vector<Layout> layouts;
    for (const Input& input : inputs) {
      if (is_strided(input)) layouts.insert(layouts.end(), {input.layout, input.minus_layout});
    }
    const Layout* next = upload(layouts);
    std::vector<Job> jobs(inputs.size());
    for (int record = 0; const Input& input : inputs) {
      Job& job = jobs[record];
      job.source = {input.data, input.minus, is_strided(input) ? std::exchange(next, next + 2) : nullptr, input.size,
                    input.dtype};
      job.method = Method::one_block;
      job.record = record++;
    }
    return jobs;
  }

  /// Gives a job to the whole grid, if that needs no more than `room` bytes. Half a megabyte is always enough.
  void give_room(Job& job, const Input& input, std::int64_t room) {
    const std::int64_t counter_bytes = job.has_carries() ? 8 : 4;
    if (const int patterns = size_of(input.dtype) == 1 ? 1 << 8 : 1 << 16;
        has_patterns(input) && patterns * counter_bytes <= room) {
      job.method = Method::patterns;
      job.counters = patterns;
      job.counters_offset = take(patterns * counter_bytes);
      work_.pattern_counters = std::max(work_.pattern_counters, pattern_counters_for(input.dtype));
      return;
    }
    const int places = work_.places();
    const std::int64_t tiles = divide_up(input.size, tile_size);
    const std::size_t search_bytes =
        sizeof(SearchHead) + places * sizeof(Target) + work_.padded_places * (sizeof(Interval) + sizeof(Count));
    room -= static_cast<std::int64_t>(search_bytes + tiles * (sizeof(Summary) + 2 * sizeof(int)));
    if (places > 0 && room < cells * counter_bytes) return;
    job.method = Method::grid;
    if (places == 0) return;

    const std::int64_t digit_bits =
        std::max<std::int64_t>(divide_up(open_bits(input.dtype), most_rounds), usual_digit_bits);
    const std::int64_t wanted =
        std::min(divide_up(places * ((1 << digit_bits) + std::int64_t{2}), 4), room / 8 / counter_bytes);
    job.counters = static_cast<int>(std::clamp<std::int64_t>(4 * wanted, cells, most_counters));
    const std::int64_t value_bytes = is_wide(input.dtype) ? 8 : 4;
    room -= job.counters * counter_bytes;
    job.kept_capacity = static_cast<int>(std::min(room / tiles / value_bytes, most_kept) / 8 * 8);
    job.counters_offset = take(job.counters * counter_bytes);
    job.search_offset = take(search_bytes);
    job.kept_offset = take(tiles * job.kept_capacity * value_bytes);
    rounds_ = std::max(rounds_, rounds_for(job, places));
  }

  /// Returns the job of each tile.
  std::vector<int> cut_into_tiles(std::vector<Job>& jobs) {
    std::vector<int> job_of_tile;
    int next = 0;
    const auto cut = [&](Method method, int size) {
      Part part{next, 0, static_cast<int>(job_of_tile.size()), 0};
      for (; next < std::ssize(jobs) && jobs[next].method == method; ++next, ++part.jobs) {
        jobs[next].first_tile = static_cast<int>(job_of_tile.size());
        job_of_tile.insert(job_of_tile.end(), divide_up(jobs[next].source.size, size), next);
        if (method == Method::grid && !is_wide(jobs[next].source.dtype))
          work_.float_tiles = static_cast<int>(job_of_tile.size());
      }
      part.tiles = static_cast<int>(job_of_tile.size()) - part.first_tile;
      return part;
    };
    work_.by_grid = cut(Method::grid, tile_size);
    cut(Method::one_block, tile_size);
    work_.by_patterns = cut(Method::patterns, pattern_tile_size);
    return job_of_tile;
  }

  /// The offset of some more scratch memory, aligned to a sector.
  std::size_t take(std::size_t bytes) { return std::exchange(scratch_bytes_, scratch_bytes_ + (bytes + 31) / 32 * 32); }

  template <class T>
  const T* upload(const std::vector<T>& table) {
    return static_cast<const T*>(tables_.emplace_back(copy_to(stream_, table)).data());
  }

  Stream stream_;
  /// All but the pointers that run() is given.
  Work work_{};
  std::vector<Tensor> tables_;
  std::size_t scratch_bytes_ = 0;
  std::size_t summaries_offset_ = 0;
  std::size_t kept_offset_ = 0;
  int rounds_ = 0;
};

class Backend final : public GpuStatisticsBackend {
 public:
  std::unique_ptr<DevicePlan> prepare(const std::vector<Input>& inputs, const Request& request, const Stream& stream,
                                      const EngineOptions&) override {
    return std::make_unique<Plan>(inputs, request, stream);
  }

  void count(const std::vector<CountRequest>& shards, const std::vector<Window>& windows,
             const TensorView& counters) override {
    std::vector<ShardTile> tiles;
    for (std::int64_t shard = 0; shard < std::ssize(shards); ++shard) {
      for (std::int64_t start = 0; start < shards[shard].input.size; start += tile_size)
        tiles.push_back({shard, start});
    }
    const Stream& stream = counters.stream();
    const std::array tables{copy_to(stream, shards), copy_to(stream, windows), copy_to(stream, tiles)};
    const DeviceScope scope{stream};
    count_shards(static_cast<const CountRequest*>(tables[0].data()), static_cast<const Window*>(tables[1].data()),
                 {static_cast<const ShardTile*>(tables[2].data()), tiles.size()}, shards.front().bins, counters);
  }
};

}  // namespace

extern "C" SPOTTER_API GpuStatisticsBackend* spotter_cuda_statistics() { return new Backend; }

}  // namespace spotter::detail::statistics::gpu
