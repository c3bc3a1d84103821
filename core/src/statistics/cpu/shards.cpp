#include "statistics/cpu/shards.hpp"

#include <ranges>
#include <utility>

#include "statistics/cpu/measure.hpp"
#include "statistics/sampling.hpp"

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

template <class T>
Input input_of(std::span<const T> values) {
  Input input{values.data(), dtype_of<T>, std::ssize(values), {}, nullptr, {}};
  input.layout.extents[0] = input.size;
  return input;
}

template <class T>
void count_ties(const ValueCounts& ties, const CountedWindow& window, double* counters) {
  const auto& [values, before] = ties;
  std::size_t index = std::ranges::lower_bound(values, window.range.low) - values.begin();
  counters[0] += static_cast<double>(before[index]);
  for (; index < values.size() && values[index] <= window.range.high; ++index) {
    const int counter = window.window.counter_of(static_cast<T>(values[index]));
    if (counter > 0) counters[counter] += static_cast<double>(before[index + 1] - before[index]);
  }
}

bool is_within(Range inner, Range outer) { return outer.low <= inner.low && inner.high <= outer.high; }

/// Appends to `excerpt` what `part` has within the ranges, or the whole part if that is not much more.
template <class T>
void narrow(Excerpt::Part& part, const std::vector<Range>& ranges, Reader<T>& reader, Excerpt& excerpt) {
  auto* target = const_cast<T*>(static_cast<const T*>(part.values.data));
  if (part.is_copy && ranges.size() <= 2) {
    Excerpt::Part& narrower = excerpt.parts.emplace_back(std::move(part));
    const auto [low, high] =
        narrower.range = {std::min(ranges[0].low, ranges.back().low), std::max(ranges[0].high, ranges.back().high)};
    narrower.values = input_of<T>(reader.run().keep_between({target, target + reader.size()}, static_cast<T>(low),
                                                            static_cast<T>(high), target, narrower.dropped_below));
    return;
  }
  // A copy is overwritten, but new memory must stay small beside the shard.
  const double room = std::min(reader.room(), part.is_copy ? 1 : 1.0 / 16);
  const auto filter = reader.size() < fewest_to_narrow ? std::nullopt : filter_for(reader, ranges, room);
  if (!filter) return excerpt.parts.push_back(std::move(part));
  const Tally tally = filter_pass(reader, *filter, nullptr);
  if (reader.overflowed()) return excerpt.parts.push_back(std::move(part));
  if (!part.is_copy) {
    excerpt.memory = Tensor::empty({std::ssize(reader.candidates()) + 1}, dtype_of<T>);
    target = excerpt.memory.data<T>();
  }
  excerpt.add<T>(*filter, tally, split_by_bracket(reader, *filter), part, target);
}

}  // namespace

template <class T>
void Excerpt::add(const Filter<T>& filter, const Tally& tally, std::span<const Segment<T>> segments, const Part& source,
                  void* target) {
  std::vector<ValueCounts> ties = source.ties;
  for (std::size_t index = 0; index < filter.ties.size(); ++index)
    ties.push_back({{filter.ties[index]}, {0, tally.ties[index]}});
  for (std::size_t index = 0; const auto& [values, spare, before] : segments) {
    const std::span copy{static_cast<T*>(target) + before, values.size()};
    std::ranges::copy(values, copy.begin());
    parts.push_back({filter.brackets[index].values,
                     source.dropped_below + tally.neginfs + tally.dropped_below[index] + before, input_of<T>(copy),
                     true, ties});
    ++index;
  }
}

template void Excerpt::add(const Filter<float>&, const Tally&, std::span<const Segment<float>>, const Part&, void*);
template void Excerpt::add(const Filter<double>&, const Tally&, std::span<const Segment<double>>, const Part&, void*);

bool Excerpt::covers(Range range) const {
  return std::ranges::any_of(parts, [&](const Part& part) { return is_within(range, part.range); });
}

ShardWorker::ShardWorker(std::size_t largest) {
  const std::size_t bytes = std::min<std::size_t>(largest / 512 * 64, 1 << 20) + (64 << 10);
  memory_ = Tensor::empty({static_cast<std::int64_t>(Workers::scratch_bytes(1, bytes))}, DType::uint8);
  workers_ = Workers::in(static_cast<std::byte*>(memory_.data()), 1, bytes);
}

std::vector<Range> ShardWorker::sample(const Input& shard, std::span<const double> fractions) const {
  if (shard.size < fewest_to_narrow || is_worth_counting(shard)) return {};
  // What a shard keeps is worked on about twice, so a larger sample pays.
  const std::int64_t planned = CpuSample::size_for(2 * shard.size, fractions);
  return with_reader(shard, workers_, [&](auto& reader) { return sample_ranges(reader, fractions, planned, 1); });
}

void ShardWorker::count(Excerpt& excerpt, std::span<const CountedWindow> windows, double* counters) const {
  const auto windows_in = [&](const Excerpt::Part& part) {
    return windows | std::views::filter([&](const CountedWindow& one) { return is_within(one.range, part.range); });
  };
  for (Excerpt::Part& part : std::exchange(excerpt.parts, {})) {
    std::vector<Range> ranges;
    for (const CountedWindow& one : windows_in(part)) ranges.push_back(one.range);
    if (!ranges.empty())
      with_reader(part.values, workers_, [&](auto& reader) { narrow(part, ranges, reader, excerpt); });
  }
  for (const Excerpt::Part& part : excerpt.parts) {
    with_reader(part.values, workers_, [&]<class T>(Reader<T>& reader) {
      const Tally tally = reader.without_non_finite().pass([&](const Tile<T>& tile) {
        for (const CountedWindow& one : windows_in(part))
          reader.run().count_window(tile.values, one.window, counters + one.first_counter);
        return std::size_t{0};
      });
      for (const CountedWindow& one : windows_in(part)) {
        counters[one.first_counter] += static_cast<double>(tally.neginfs + part.dropped_below);
        for (const ValueCounts& ties : part.ties) count_ties<T>(ties, one, counters + one.first_counter);
      }
    });
  }
}

void ShardWorker::count_bins(const Input& shard, const Bins& bins, std::span<double> counts) const {
  with_reader(shard, workers_, [&](auto& reader) { cpu::count_bins(reader.without_non_finite(), bins, counts); });
}

}  // namespace spotter::detail::statistics::cpu
