#include "statistics/ranks/search.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "statistics/count_request.hpp"
#include "statistics/cpu/sieve.hpp"

namespace spotter::detail::statistics {
namespace {

/// An order statistic, and the keys that it may still have.
struct Wanted {
  /// Among the values that are not NaN.
  double rank;
  std::uint64_t first, last;
  double* result;
  /// Where this round's window has its counters.
  std::size_t counters = 0;
  /// This rank's values below `first` that were sifted out.
  double dropped = 0;

  [[nodiscard]] Window window() const {
    return {first, last, std::max(static_cast<int>(std::bit_width(last - first)) - Window::digit_bits, 0)};
  }

  void narrow(const double* counts) {
    const int shift = window().shift;
    std::uint64_t digit = 0;
    for (double below = counts[0]; digit + 1 < Window::digits && (below += counts[1 + digit]) <= rank;) ++digit;
    first += digit << shift;
    last = first + std::min(last - first, (std::uint64_t{1} << shift) - 1);
  }
};

class Shard {
 public:
  Shard(const TensorView& values, const Request& request, Records& whole, std::size_t tensor)
      : values_{values},
        wide_{is_wide(values.dtype())},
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
  }

  [[nodiscard]] bool done() const { return wanted_.empty() && bins_ == 0; }
  [[nodiscard]] const Stream& stream() const { return values_.stream(); }

  /// A CPU would read all values again for each window of each round. A histogram needs them all.
  void sift(cpu::Sieve& sieve) {
    if (!values_.device().is_cpu() || bins_ > 0) return;
    std::vector<cpu::Sieve::Range> ranges;
    ranges.reserve(wanted_.size());
    for (const Wanted& one : wanted_) ranges.push_back({value(one.first), value(one.last)});
    const std::optional<cpu::Sieve::Sifted> sifted = sieve.sift(values_, ranges);
    if (!sifted) return;
    values_ = sifted->kept;
    for (std::size_t index = 0; index < wanted_.size(); ++index) wanted_[index].dropped += sifted->dropped_below[index];
  }

  /// Appends this round's windows and counters.
  CountRequest plan(std::vector<Window>& windows, std::vector<double>& counters) {
    CountRequest census{Input::of(values_), static_cast<int>(windows.size()), 0, bins_, head_.min, head_.max,
                        counters.size()};
    for (Wanted& one : wanted_) {
      if (census.window_count == 0 || windows.back() != one.window()) {
        windows.push_back(one.window());
        ++census.window_count;
        counters.push_back(one.dropped);
        counters.resize(counters.size() + Window::digits);
      }
      one.counters = counters.size() - Window::counters;
    }
    first_bin_ = counters.size();
    counters.resize(first_bin_ + bins_);
    return census;
  }

  void learn(const double* counters) {
    for (Wanted& one : wanted_) one.narrow(counters + one.counters);
    std::copy_n(counters + first_bin_, std::exchange(bins_, 0), histogram_);
    settle();
  }

 private:
  [[nodiscard]] std::uint64_t key(double value) const {
    return wide_ ? key_of(value + 0.0) : key_of(static_cast<float>(value + 0.0));
  }

  [[nodiscard]] double value(std::uint64_t key) const {
    return wide_ ? value_of<double>(key) : value_of<float>(static_cast<Key<float>>(key));
  }

  void settle() {
    for (const Wanted& one : wanted_) *one.result = value(one.first);
    std::erase_if(wanted_, [](const Wanted& one) { return one.first == one.last; });
  }

  TensorView values_;
  bool wide_;
  RecordHead head_;
  double* histogram_;
  /// Those that are still to be counted.
  int bins_;
  std::size_t first_bin_ = 0;
  std::vector<Wanted> wanted_;
};

void sift(std::vector<Shard>& shards, const EngineOptions& engine) {
  cpu::Sieve sieve{engine};
  for (Shard& shard : shards) shard.sift(sieve);
}

/// Sets `total` to this rank's counters of one round.
void count(std::vector<Shard>& shards, const EngineOptions& engine, std::vector<double>& total) {
  total.clear();
  std::vector<Window> windows;
  std::vector<std::pair<Stream, std::vector<CountRequest>>> groups;
  for (Shard& shard : shards) {
    const CountRequest census = shard.plan(windows, total);
    if (census.input.size == 0) continue;
    auto group = std::ranges::find_if(groups, [&](const auto& known) { return known.first == shard.stream(); });
    if (group == groups.end()) group = groups.insert(group, {shard.stream(), {}});
    group->second.push_back(census);
  }
  for (const auto& [stream, group] : groups) {
    const TensorView counters = TensorView{total}.to(stream);
    statistics_of(stream.device()).count(group, windows, counters, engine);
    if (counters.data() != total.data()) TensorView{total}.copy_from(counters);
  }
}

}  // namespace

void search_shards(Communicator& ranks, const std::vector<RankTensor>& tensors, const Request& request,
                   const EngineOptions& engine, Records& whole) {
  std::vector<Shard> shards;
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    if (tensors[tensor].sharded && whole.finite(tensor) > 0)
      shards.emplace_back(tensors[tensor].values, request, whole, tensor);
  }
  std::vector<double> counters;
  while (std::erase_if(shards, std::mem_fn(&Shard::done)), !shards.empty()) {
    sift(shards, engine);
    count(shards, engine, counters);
    counters = ranks.reduce(std::move(counters), Reduction::sum);
    for (Shard& shard : shards) shard.learn(counters.data());
  }
}

}  // namespace spotter::detail::statistics
