#include "statistics/ranks/search.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace spotter::detail::statistics {
namespace {

/// More threads would pass the bound on scratch memory.
constexpr int most_workers = 4;

/// An order statistic, and the keys that it may still have.
struct Wanted {
  /// Among the values that are not NaN.
  double rank;
  std::uint64_t first, last;
  double* result;
  /// Among this round's windows.
  std::size_t window = 0;

  void narrow(int shift, const double* counts) {
    std::uint64_t digit = 0;
    for (double below = counts[0]; digit < (last - first) >> shift && (below += counts[1 + digit]) <= rank;) ++digit;
    first += digit << shift;
    last = first + std::min(last - first, (std::uint64_t{1} << shift) - 1);
  }
};

std::size_t counters_of(const Window& window) { return 2 + ((window.last - window.first) >> window.shift); }

class Shard {
 public:
  Shard(const RankTensor& own, cpu::ShardNotes& notes, const Request& request, Records& whole, std::size_t tensor)
      : input_{Input::of(own.values, own.minus)},
        stream_{own.values.stream()},
        wide_{is_wide(input_.dtype)},
        rounds_left_{(wide_ ? 64 : 32) / Window::digit_bits},
        head_{whole.head(tensor)},
        histogram_{whole[tensor] + whole.layout().histogram()},
        bins_{request.bins} {
    double* pair = whole[tensor] + RecordLayout::order();
    for (const double fraction : request.fractions) {
      const Ranks ranks{fraction, static_cast<std::int64_t>(whole.finite(tensor))};
      const auto lower = static_cast<double>(ranks.lower);
      wanted_.push_back({head_.neginfs + lower, key(pair[0]), key(pair[1]), pair});
      // With nothing to interpolate, the upper value is not read, and may lie outside the bounds.
      if (ranks.position > lower) wanted_.push_back({head_.neginfs + lower + 1, key(pair[0]), key(pair[1]), pair + 1});
      pair += 2;
    }
    settle();
    const auto is_covered = [&](const Wanted& one) { return notes.excerpt->covers(range_of(one)); };
    excerpt_ = notes.excerpt && std::ranges::all_of(wanted_, is_covered) ? *std::move(notes.excerpt)
                                                                         : cpu::Excerpt::whole(input_);
  }

  [[nodiscard]] bool done() const { return wanted_.empty() && bins_ == 0; }
  [[nodiscard]] const Stream& stream() const { return stream_; }

  /// Chooses this round's windows, and their counters from `next` on. Returns the end of those.
  std::size_t plan(std::size_t next) {
    windows_.clear();
    for (Wanted& one : wanted_) {
      // Spreading the open bits over all rounds makes the messages smallest.
      const auto bits = static_cast<int>(std::bit_width(one.last - one.first));
      const Window window{one.first, one.last, bits * (rounds_left_ - 1) / rounds_left_};
      if (windows_.empty() || windows_.back().window != window) {
        windows_.push_back({window, range_of(one), next});
        next += counters_of(window);
      }
      one.window = windows_.size() - 1;
    }
    first_bin_ = next;
    return next + bins_;
  }

  void count_on_cpu(const cpu::ShardWorker& worker, double* counters) {
    worker.count(excerpt_, windows_, counters);
    if (bins_ > 0)
      worker.count_bins(input_, {head_.min, head_.max, bins_}, {counters + first_bin_, counters + first_bin_ + bins_});
  }

  /// Counts the shards that are on one GPU stream, and waits for that.
  static void count_on_gpu(const Stream& stream, const std::vector<Shard*>& shards, double* counters) {
    std::vector<CountRequest> requests;
    std::vector<Window> windows;
    std::size_t size = 0;
    for (const Shard* shard : shards) {
      requests.push_back({shard->input_, static_cast<int>(windows.size()), static_cast<int>(shard->windows_.size()),
                          shard->bins_, shard->head_.min, shard->head_.max, size});
      for (const cpu::CountedWindow& one : shard->windows_) windows.push_back(one.window);
      size += shard->windows_.size() * Window::counters + shard->bins_;
    }
    const Tensor on_gpu = Tensor::zeros({static_cast<std::int64_t>(size)}, DType::float64, stream);
    gpu_statistics().count(requests, windows, on_gpu);
    const std::vector<double> counts = on_gpu.to_host();
    for (const double* next = counts.data(); const Shard* shard : shards) {
      for (const cpu::CountedWindow& one : shard->windows_)
        std::copy_n(std::exchange(next, next + Window::counters), counters_of(one.window),
                    counters + one.first_counter);
      std::copy_n(std::exchange(next, next + shard->bins_), shard->bins_, counters + shard->first_bin_);
    }
  }

  [[nodiscard]] bool is_on_gpu() const { return !stream_.device().is_cpu() && input_.size > 0; }

  void learn(const double* counters) {
    for (Wanted& one : wanted_)
      one.narrow(windows_[one.window].window.shift, counters + windows_[one.window].first_counter);
    std::copy_n(counters + first_bin_, std::exchange(bins_, 0), histogram_);
    --rounds_left_;
    settle();
  }

 private:
  [[nodiscard]] std::uint64_t key(double value) const {
    return wide_ ? key_of(value + 0.0) : key_of(static_cast<float>(value + 0.0));
  }

  [[nodiscard]] double value(std::uint64_t key) const {
    return wide_ ? value_of<double>(key) : value_of<float>(static_cast<Key<float>>(key));
  }

  [[nodiscard]] cpu::Range range_of(const Wanted& one) const { return {value(one.first), value(one.last)}; }

  void settle() {
    for (const Wanted& one : wanted_) *one.result = value(one.first);
    std::erase_if(wanted_, [](const Wanted& one) { return one.first == one.last; });
  }

  Input input_;
  Stream stream_;
  bool wide_;
  int rounds_left_;
  RecordHead head_;
  double* histogram_;
  /// Those that are still to be counted.
  int bins_;
  std::size_t first_bin_ = 0;
  std::vector<Wanted> wanted_;
  std::vector<cpu::CountedWindow> windows_;
  /// Used only on the CPU.
  cpu::Excerpt excerpt_;
};

void count_on_gpus(std::vector<Shard>& shards, double* counters) {
  std::vector<std::pair<Stream, std::vector<Shard*>>> groups;
  for (Shard& shard : shards) {
    if (!shard.is_on_gpu()) continue;
    auto group = std::ranges::find_if(groups, [&](const auto& known) { return known.first == shard.stream(); });
    if (group == groups.end()) group = groups.insert(group, {shard.stream(), {}});
    group->second.push_back(&shard);
  }
  for (const auto& [stream, group] : groups) Shard::count_on_gpu(stream, group, counters);
}

}  // namespace

ShardSearch::ShardSearch(Communicator& ranks, const std::vector<RankTensor>& tensors, const Request& request,
                         const EngineOptions& options)
    : ranks_{ranks}, tensors_{tensors}, request_{request}, notes_(tensors.size()) {
  std::vector<std::size_t> sharded;
  std::size_t largest = 0;
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    if (tensors[tensor].sharded) sharded.push_back(tensor);
    if (is_cpu_shard(tensor)) largest = std::max(largest, tensors[tensor].values.bytes());
  }
  const int threads = std::min(options.threads > 0 ? options.threads : available_cores(), most_workers);
  while (largest > 0 && std::ssize(workers_) < threads) workers_.emplace_back(largest);
  if (request.fractions.empty()) return;

  // The greatest of each upper end and of each negated lower end, so that a range holds those of all ranks.
  const std::size_t width = 2 * (request.fractions.size() + 2);
  std::vector<double> ends(width * sharded.size(), cpu::everything.low);
  on_workers(sharded.size(), [&](std::size_t shard, const cpu::ShardWorker& worker) {
    if (!is_cpu_shard(sharded[shard])) return;
    const RankTensor& own = tensors[sharded[shard]];
    double* next = &ends[shard * width];
    for (const cpu::Range& range : worker.sample(Input::of(own.values, own.minus), request.fractions)) {
      *next++ = -range.low;
      *next++ = range.high;
    }
  });
  ends = ranks.reduce(std::move(ends), Reduction::max);
  for (std::size_t end = 0; end < ends.size(); end += 2) {
    if (-ends[end] <= ends[end + 1]) notes_[sharded[end / width]].ranges.push_back({-ends[end], ends[end + 1]});
  }
}

bool ShardSearch::is_cpu_shard(std::size_t tensor) const {
  return tensors_[tensor].sharded && tensors_[tensor].values.device().is_cpu();
}

void ShardSearch::on_workers(std::size_t count,
                             const std::function<void(std::size_t, const cpu::ShardWorker&)>& task) const {
  if (workers_.empty()) return;
  parallel_for(static_cast<std::int64_t>(count), static_cast<int>(workers_.size()),
               [&](std::int64_t index, int worker) { task(index, workers_[worker]); });
}

std::vector<cpu::ShardNotes*> ShardSearch::notes() {
  std::vector<cpu::ShardNotes*> notes(tensors_.size());
  for (std::size_t tensor = 0; tensor < notes.size(); ++tensor) {
    if (is_cpu_shard(tensor) && !request_.fractions.empty()) notes[tensor] = &notes_[tensor];
  }
  return notes;
}

void ShardSearch::run(Records& whole, std::vector<double>& sums) {
  std::vector<Shard> shards;
  for (std::size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
    if (tensors_[tensor].sharded && whole.finite(tensor) > 0)
      shards.emplace_back(tensors_[tensor], notes_[tensor], request_, whole, tensor);
  }
  for (std::size_t extra = sums.size(); std::erase_if(shards, std::mem_fn(&Shard::done)), extra > 0 || !shards.empty();
       extra = 0) {
    std::size_t size = extra;
    for (Shard& shard : shards) size = shard.plan(size);
    std::vector<double> counters(size);
    std::copy_n(sums.begin(), extra, counters.begin());
    count_on_gpus(shards, counters.data());
    on_workers(shards.size(), [&](std::size_t index, const cpu::ShardWorker& worker) {
      if (shards[index].stream().device().is_cpu()) shards[index].count_on_cpu(worker, counters.data());
    });
    counters = ranks_.reduce(std::move(counters), Reduction::sum);
    std::copy_n(counters.begin(), extra, sums.begin());
    for (Shard& shard : shards) shard.learn(counters.data());
  }
}

}  // namespace spotter::detail::statistics
