#include "statistics/cpu/narrow_types.hpp"

#include <cstring>

namespace spotter::detail::statistics::cpu {
namespace {

using Run = PatternCounter::Run;

/// `take_run(first, run)` is as PatternCounter::take_run. What is not finite is counted in `head`.
template <class Stored, class TakeRun>
ValueCounts list_values(TakeRun take_run, RecordHead& head) {
  using Bits = std::conditional_t<sizeof(Stored) == 1, std::uint8_t, std::uint16_t>;
  constexpr std::size_t patterns = std::size_t{1} << 8 * sizeof(Stored);
  constexpr std::size_t half = patterns / 2;
  ValueCounts list;
  std::size_t size = 0;
  Run run;
  for (std::size_t place = 0; place < patterns; place += run.size()) {
    // In the order of the values, the patterns with a sign come first, and those of floats descend.
    const std::size_t flip = std::is_unsigned_v<Stored>                    ? 0
                             : std::is_integral_v<Stored> || place >= half ? half
                                                                           : patterns - 1;
    if (!take_run((place ^ flip) / run.size() * run.size(), run)) continue;
    if (list.values.size() < size + run.size()) {
      list.values.resize(2 * size + 64 * run.size());
      list.before.resize(list.values.size() + 1);
    }
    std::int64_t total = list.before[size];
    for (std::size_t index = place; index < place + run.size(); ++index) {
      const double value = to_real(std::bit_cast<Stored>(static_cast<Bits>(index ^ flip)));
      const std::int64_t count = run[(index ^ flip) % run.size()];
      if (std::isfinite(value)) {
        list.values[size] = value;
        list.before[size + 1] = total += count;
        size += count > 0 ? 1 : 0;
      } else {
        (std::isnan(value) ? head.nans : value > 0 ? head.posinfs : head.neginfs) += static_cast<double>(count);
      }
    }
  }
  list.values.resize(size);
  list.before.resize(size + 1);
  return list;
}

ValueCounts count_values(const Input& input, const Workers& workers, RecordHead& head) {
  const std::size_t width = size_of(input.dtype);
  parallel_for(blocks_of(input), static_cast<int>(workers.scratch.size()), [&](std::int64_t block, int worker) {
    const std::int64_t end = std::min(input.size, (block + 1) * block_size);
    for (std::int64_t start = block * block_size; start < end; start += tile_size) {
      const std::size_t count = std::min<std::size_t>(tile_size, end - start);
      const void* const elements =
          read_elements(input.data, input.layout, input.dtype, start, count, &workers.scratch[worker].elements);
      workers.counters[worker].add({static_cast<const std::byte*>(elements), count * width});
    }
  });
  return visit_dtype(input.dtype, [&]<class Stored>(Stored) -> ValueCounts {
    if constexpr (sizeof(Stored) == 1) {
      const std::vector<std::int64_t> counts = PatternCounter::take_bytes(workers.counters);
      return list_values<Stored>(
          [&](std::size_t first, Run& run) { return std::copy_n(&counts[first], run.size(), run.begin()), true; },
          head);
    } else if constexpr (sizeof(Stored) == 2) {
      return list_values<Stored>(
          [&](std::size_t first, Run& run) { return PatternCounter::take_run(workers.counters, first, run); }, head);
    }
    return {};
  });
}

/// Calls `use(group, count)` for each stretch of values in one group, which never decreases with the value.
template <class GroupOf, class Use>
void for_each_group(const ValueCounts& list, GroupOf group_of, Use use) {
  for (auto first = list.values.begin(); first != list.values.end();) {
    const int group = group_of(*first);
    const auto end =
        std::partition_point(first, list.values.end(), [&](double value) { return group_of(value) == group; });
    use(group, static_cast<double>(list.before[end - list.values.begin()] - list.before[first - list.values.begin()]));
    first = end;
  }
}

}  // namespace

bool is_worth_counting(const Input& input) {
  if (input.minus != nullptr || size_of(input.dtype) > 2) return false;
  // Real tensors use a few thousand of bfloat16's patterns, and ten times as many of float16's.
  return input.size >= (size_of(input.dtype) == 1 || input.dtype == DType::bfloat16 ? 6'000 : 40'000);
}

ValueCounts measure_by_counting(const Input& input, const Request& request, const Workers& workers, double* record) {
  const RecordLayout layout = request.layout();
  std::fill_n(record, layout.width(), 0);
  auto& head = *reinterpret_cast<RecordHead*>(record);
  ValueCounts list = count_values(input, workers, head);
  const std::int64_t finite = list.before.back();
  if (finite == 0) return list;
  const auto at = [&](std::int64_t rank) {
    return list.values[std::ranges::upper_bound(list.before, rank) - list.before.begin() - 1];
  };

  const auto [first_zero, past_zeros] = std::equal_range(list.values.begin(), list.values.end(), 0.0);
  head.zeros = static_cast<double>(list.before[past_zeros - list.values.begin()] -
                                   list.before[first_zero - list.values.begin()]);
  head.min = list.values.front();
  head.max = list.values.back();
  head.scale = 1;
  // The median is within one standard deviation of the mean.
  const double shift = head.shift = at(finite / 2);
  double sum = 0, squares = 0, magnitudes = 0;
  for (std::size_t index = 0; request.moments && index < list.values.size(); ++index) {
    const auto count = static_cast<double>(list.before[index + 1] - list.before[index]);
    const double deviation = list.values[index] - shift;
    sum += count * deviation;
    squares += count * deviation * deviation;
    magnitudes += count * std::abs(list.values[index]);
  }
  std::tie(head.sum, head.squares, head.magnitudes) = {sum, squares, magnitudes};

  double* order = record + RecordLayout::order();
  for (const double fraction : request.fractions) {
    const Ranks ranks{fraction, finite};
    *order++ = at(ranks.lower);
    *order++ = at(ranks.upper);
  }
  if (request.bins > 0) {
    const Bins bins{head.min, head.max, request.bins};
    for_each_group(
        list, [&](double value) { return bins.index(value); },
        [&](int bin, double count) { record[layout.histogram() + bin] = count; });
  }
  if (request.exponents) {
    for_each_group(
        list, [](double value) { return value == 0 ? 0 : (value < 0 ? -1 : 1) * (1 + exponent_class(value)); },
        [&](int group, double count) {
          if (group != 0) record[layout.exponents() + std::abs(group) - 1] += count;
        });
  }
  return list;
}

}  // namespace spotter::detail::statistics::cpu
