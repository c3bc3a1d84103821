#include "statistics/cpu/shards.hpp"

#include <numeric>

#include "statistics/cpu/brackets.hpp"
#include "statistics/cpu/measure.hpp"

namespace spotter::detail::statistics::cpu {
namespace {

/// Below this, counting all values in every round is faster than narrowing them down.
constexpr std::int64_t fewest_to_narrow = 2048;

/// Calls `function(reader)`.
template <class Function>
auto with_reader(const Input& input, const Workers& workers, Function function) {
  if (is_wide(input.dtype)) {
    Reader<double> reader{input, workers};
    return function(reader);
  }
  Reader<float> reader{input, workers};
  return function(reader);
}

}  // namespace

template <class T>
Excerpt Excerpt::of(const Reader<T>& reader, const Filter<T>& filter, const Tally& tally, void* memory) {
  const std::span<const T> kept = reader.candidates();
  std::ranges::copy(kept, static_cast<T*>(memory));
  Excerpt excerpt{.values = Input::of({memory, dtype_of<T>, {std::ssize(kept)}}), .is_copy = true};
  for (std::size_t index = 0; index < filter.brackets.size(); ++index)
    excerpt.parts.push_back({filter.brackets[index].values, tally.neginfs + tally.dropped_below[index]});
  for (std::size_t index = 0; index < filter.ties.size(); ++index) {
    if (tally.ties[index] > 0) excerpt.ties.push_back({{filter.ties[index]}, {0, tally.ties[index]}});
  }
  return excerpt;
}

template Excerpt Excerpt::of(const Reader<float>&, const Filter<float>&, const Tally&, void*);
template Excerpt Excerpt::of(const Reader<double>&, const Filter<double>&, const Tally&, void*);

const Excerpt::Part* Excerpt::find(Range range) const {
  const auto part = std::ranges::find_if(parts, [&](const Part& one) { return range.high <= one.range.high; });
  return part != parts.end() && part->range.low <= range.low ? &*part : nullptr;
}

ShardWorker::ShardWorker(std::size_t largest) {
  const std::size_t bytes = std::min<std::size_t>(largest / 512 * 64, 4 << 20) + (64 << 10);
  memory_ = Tensor::empty({static_cast<std::int64_t>(Workers::scratch_bytes(1, bytes))}, DType::uint8);
  workers_ = Workers::in(static_cast<std::byte*>(memory_.data()), 1, bytes);
}

std::vector<Range> ShardWorker::sample(const Input& shard, std::span<const double> fractions) const {
  if (shard.size < fewest_to_narrow || is_worth_counting(shard)) return {};
  return with_reader(shard, workers_, [&](auto& reader) { return sample_ranges(reader, fractions, 1); });
}

void ShardWorker::narrow(Excerpt& excerpt, const std::vector<Range>& ranges) const {
  if (excerpt.values.size < fewest_to_narrow || ranges.empty()) return;
  const Input source = excerpt.values;
  with_reader(source, workers_, [&]<class T>(Reader<T>& reader) {
    const std::optional<Filter<T>> filter = filter_for(reader, ranges);
    if (!filter) return;
    const Tally tally = filter_pass(reader, *filter, nullptr);
    const std::int64_t kept = reader.overflowed() ? source.size : std::ssize(reader.candidates());
    // A copy is overwritten, but new memory must stay small beside the shard.
    if (kept >= source.size / (excerpt.is_copy ? 1 : 32)) return;
    const Tensor memory = excerpt.is_copy ? excerpt.memory : Tensor::empty({kept + 1}, dtype_of<T>);
    Excerpt narrower =
        Excerpt::of(reader, *filter, tally, excerpt.is_copy ? const_cast<void*>(source.data) : memory.data());
    for (Excerpt::Part& part : narrower.parts) part.dropped_below += excerpt.find(part.range)->dropped_below;
    std::ranges::move(excerpt.ties, std::back_inserter(narrower.ties));
    narrower.memory = memory;
    excerpt = std::move(narrower);
  });
}

void ShardWorker::count(const Excerpt& excerpt, std::span<const CountedWindow> windows, double* counters) const {
  with_reader(excerpt.values, workers_, [&]<class T>(Reader<T>& reader) {
    const Tally tally = reader.without_non_finite().pass([&](const Tile<T>& tile) {
      for (const CountedWindow& one : windows)
        reader.run().count_window(tile.values, one.window, counters + one.first_counter);
      return std::size_t{0};
    });
    for (const auto& [window, range, first_counter] : windows) {
      double* const own = counters + first_counter;
      own[0] += static_cast<double>(tally.neginfs + excerpt.find(range)->dropped_below);
      for (const auto& [values, before] : excerpt.ties) {
        std::size_t index = std::ranges::lower_bound(values, range.low) - values.begin();
        own[0] += static_cast<double>(before[index]);
        for (; index < values.size() && values[index] <= range.high; ++index) {
          const int counter = window.counter_of(static_cast<T>(values[index]));
          if (counter > 0) own[counter] += static_cast<double>(before[index + 1] - before[index]);
        }
      }
    }
  });
}

void ShardWorker::count_bins(const Input& shard, const Bins& bins, std::span<double> counts) const {
  with_reader(shard, workers_, [&](auto& reader) { cpu::count_bins(reader.without_non_finite(), bins, counts); });
}

}  // namespace spotter::detail::statistics::cpu
