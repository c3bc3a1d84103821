#include "statistics/cpu/brackets.hpp"

#include <cfloat>
#include <map>

#include "statistics/sampling.hpp"

namespace spotter::detail::statistics::cpu {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Half the width of a range in standard deviations. Brackets end on whole keys, so they miss less often than this
/// says.
constexpr double sigmas = 3.2;

/// The share of a sample that lies in each of the two ranges that hold the extrema.
constexpr double tail = 0.002;

/// Past this share of the tensor, counting digits is as fast.
constexpr double most_kept = 0.55;

/// What LogKeys may keep beside the ranges, as a share of the tensor, before keys from thresholds are faster.
constexpr double most_excess = 0.13;

std::vector<Range> merged(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::low);
  std::vector<Range> apart;
  for (const Range& range : ranges) {
    if (apart.empty() || range.low > apart.back().high) apart.push_back(range);
    apart.back().high = std::max(apart.back().high, range.high);
  }
  return apart;
}

/// As ranks in a sorted sample. They may lie outside it.
std::vector<Range> rank_ranges(std::span<const double> fractions, std::int64_t samples) {
  const double in_tail = std::floor(tail * static_cast<double>(samples));
  std::vector<Range> ranges{{-1, in_tail}};
  for (const double fraction : fractions) {
    const auto [first, last] = SampleRange::around(fraction, samples, sigmas);
    ranges.push_back({static_cast<double>(first), static_cast<double>(last)});
  }
  ranges.push_back({static_cast<double>(samples - 1) - in_tail, static_cast<double>(samples)});
  return ranges;
}

LogKeys log_keys_for(std::span<const Range> ranges, float centre, std::span<const float> probe) {
  double nearest = FLT_MAX;
  // The keys of zero are always kept, so they must hold few other values.
  for (const float value : probe.first(std::min<std::size_t>(probe.size(), 32))) {
    if (centre == 0 && value != 0) nearest = std::min<double>(nearest, std::abs(value));
  }
  double farthest = FLT_TRUE_MIN;
  for (const auto& [low, high] : ranges) {
    // A range across the centre needs keys no finer than a part of itself.
    const double finest = std::isfinite(high - low) ? (high - low) / 4 : 0;
    for (const double end : {low, high}) {
      const double distance = std::max(std::abs(end - centre), finest);
      if (distance == 0 || distance > FLT_MAX) continue;
      nearest = std::min(nearest, distance);
      farthest = std::max(farthest, distance);
    }
  }
  return LogKeys::spanning(centre, static_cast<float>(std::min(nearest, farthest)), static_cast<float>(farthest));
}

/// Completes a filter whose keys and ties are chosen. The two zeros may differ in their keys.
template <class T>
Filter<T> with_brackets(Filter<T> filter, std::span<const Range> ranges) {
  for (const T value : filter.ties) filter.kept_keys.insert(filter.key_of(value));
  for (const T zero : {-T{0}, T{0}}) filter.kept_keys.insert(filter.key_of(zero));
  for (const Range& range : ranges) {
    const int first =
        range.low == -infinity ? INT8_MIN : filter.key_of(range.low == 0 ? -T{0} : static_cast<T>(range.low));
    const int last = filter.key_of(static_cast<T>(range.high + 0.0));
    filter.brackets.push_back({range, first, last});
    for (int key = first; key <= last; ++key) filter.kept_keys.insert(key);
  }
  return filter;
}

bool holds(std::span<const Range> ranges, double value) {
  int count = 0;
  for (const Range& range : ranges)
    count += static_cast<int>(value >= range.low) & static_cast<int>(value <= range.high);
  return count > 0;
}

/// Exact keys, which cost two comparisons for each range.
template <class T>
std::vector<T> thresholds_of(std::vector<Range> ranges) {
  // Zeros are counted among what is kept.
  ranges.push_back({0, 0});
  std::vector<T> thresholds;
  for (const auto& [low, high] : merged(std::move(ranges))) {
    if (low > -infinity) thresholds.push_back(static_cast<T>(low));
    if (high < infinity) thresholds.push_back(std::nextafter(static_cast<T>(high), std::numeric_limits<T>::infinity()));
  }
  if (thresholds.empty()) thresholds.push_back(0);
  return thresholds;
}

template <class T>
void split(const Segment<T>& whole, std::span<const Bracket> brackets, std::vector<Segment<T>>& segments) {
  if (brackets.size() == 1) return segments.push_back(whole);
  const auto [values, spare, before] = whole;
  const std::size_t middle = brackets.size() / 2;
  const std::size_t below = kernels<T>().partition(values, static_cast<T>(brackets[middle].values.low), spare);
  split<T>({{spare, below}, values.data(), before}, brackets.first(middle), segments);
  split<T>({{spare + below, values.size() - below}, values.data() + below, before + static_cast<std::int64_t>(below)},
           brackets.subspan(middle), segments);
}

}  // namespace

template <class T>
std::vector<Range> sample_ranges(Reader<T>& reader, std::span<const double> fractions, std::int64_t planned,
                                 double room) {
  const std::vector<Range> apart = merged(rank_ranges(fractions, planned));
  double share = 0;
  for (const Range& range : apart) share += (range.high - range.low) / static_cast<double>(planned);
  if (apart.size() > most_brackets || share > std::min(most_kept, 0.8 * room)) return {};

  const std::int64_t samples = std::ssize(reader.sample(planned, 1));
  if (samples == 0) return {};
  std::vector<Range> ranges = rank_ranges(fractions, samples);
  std::vector<Wanted<T>> ends;
  const auto end_at = [&](int place) -> double& {
    return place % 2 == 0 ? ranges[place / 2].low : ranges[place / 2].high;
  };
  for (int place = 0; place < 2 * std::ssize(ranges); ++place) {
    const auto rank = static_cast<std::int64_t>(end_at(place));
    if (rank >= 0 && rank < samples) ends.push_back({rank, 0, place});
    end_at(place) = rank < 0 ? -infinity : infinity;
  }
  reader.select(ends);
  for (const Wanted<T>& end : ends) end_at(end.place) = end.value;
  return ranges;
}

template <class T>
std::optional<Filter<T>> filter_for(Reader<T>& reader, const std::vector<Range>& ranges, double room) {
  const std::vector<Range> apart = merged(ranges);
  if (apart.empty() || apart.size() > most_brackets) return std::nullopt;
  const std::span<const T> probe = reader.sample(std::clamp<std::int64_t>(reader.size() / 4096, 64, 1024), 2);

  std::vector<T> ties;
  const auto consider = [&](double end) {
    const auto value = static_cast<T>(end);
    if (ties.size() == most_ties || std::ranges::count(ties, value) > 0) return;
    if (std::ranges::count(probe, value) > 1 + std::ssize(probe) / 32) ties.push_back(value);
  };
  consider(0);
  for (const auto& [low, high] : ranges) consider(low), consider(high);
  const auto share_of = [&](auto test) {
    const auto is_counted = [&](T value) { return test(value) && std::ranges::find(ties, value) == ties.end(); };
    return static_cast<double>(std::ranges::count_if(probe, is_counted)) / static_cast<double>(probe.size() + 1);
  };
  const double share = share_of([&](T value) { return holds(apart, value); });
  if (share > std::min(room, most_kept + most_excess)) return std::nullopt;

  if constexpr (std::is_same_v<T, float>) {
    std::optional<Filter<T>> best;
    double least = std::min(most_excess, 0.6 * (room - share));
    const auto [low, high] = ranges[ranges.size() / 2];
    for (const float centre : {0.0F, static_cast<float>(low / 2 + high / 2) + 0.0F}) {
      if (!std::isfinite(centre) || (best && least < most_excess / 2)) break;
      Filter<T> filter = with_brackets<T>({.ties = ties, .log_keys = log_keys_for(apart, centre, probe)}, apart);
      const double excess =
          share_of([&](T value) { return filter.kept_keys.contains(filter.key_of(value)) && !holds(apart, value); });
      if (excess > least) continue;
      best = std::move(filter);
      least = excess;
    }
    if (best) return best;
  }
  return with_brackets<T>({.ties = ties, .thresholds = thresholds_of<T>(apart)}, apart);
}

template <class T>
Tally filter_pass(Reader<T>& reader, const Filter<T>& filter, const Centre* centre) {
  return reader.pass(
      [&](const Tile<T>& tile) { return reader.run().filter(tile.values, centre, filter, tile.output, tile.tally); });
}

template <class T>
std::vector<Segment<T>> split_by_bracket(const Reader<T>& reader, const Filter<T>& filter) {
  std::vector<Segment<T>> segments;
  segments.reserve(filter.brackets.size());
  split<T>({reader.candidates(), reader.spare(), 0}, filter.brackets, segments);
  return segments;
}

template <class T>
void select_in_brackets(const Filter<T>& filter, const Tally& tally, std::span<const Segment<T>> segments,
                        std::span<const Range> ranges, std::span<Wanted<T>> wanted) {
  const Kernels<T>& run = kernels<T>();
  struct Tie {
    std::int64_t count, kept_below;
  };
  std::map<T, Tie> ties;
  for (std::size_t index = 0; index < filter.ties.size(); ++index) {
    const T value = filter.ties[index];
    std::size_t holder = segments.size() - 1;
    while (holder > 0 && value < filter.brackets[holder].values.low) --holder;
    ties[value] = {tally.ties[index], segments[holder].before + run.count_below(segments[holder].values, value)};
  }
  const auto bracket_of = [&](const Wanted<T>& one) {
    const double low = ranges[(one.place + 1) / 2].low;
    return std::ranges::find_if(filter.brackets, [&](const Bracket& bracket) { return low <= bracket.values.high; });
  };

  std::vector<Wanted<T>> among_kept;
  for (int index = 0; index < std::ssize(wanted); ++index) {
    Wanted<T>& one = wanted[index];
    one.value = std::numeric_limits<T>::quiet_NaN();
    std::int64_t rank = one.rank - tally.dropped_below[bracket_of(one) - filter.brackets.begin()];
    for (const auto& [value, tie] : ties) {
      if (rank < tie.kept_below) break;
      if (rank < tie.kept_below + tie.count) one.value = value;
      rank = std::isnan(one.value) ? rank - tie.count : -1;
    }
    if (rank >= 0) among_kept.push_back({rank, 0, index});
  }
  std::ranges::sort(among_kept, {}, &Wanted<T>::rank);
  for (auto next = among_kept.begin(); const auto& [values, spare, before] : segments) {
    const auto first = next;
    for (; next != among_kept.end() && next->rank - before < std::ssize(values); ++next) next->rank -= before;
    run.select(values, spare, {first, next});
    for (const Wanted<T>& found : std::span{first, next}) wanted[found.place].value = found.value;
  }

  // Only a value inside the bracket has the dropped values below it that were assumed.
  for (Wanted<T>& one : wanted) {
    const int key = filter.key_of(one.value);
    if (key < bracket_of(one)->first_key || key > bracket_of(one)->last_key)
      one.value = std::numeric_limits<T>::quiet_NaN();
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define SPOTTER_INSTANTIATE(T)                                                                          \
  template std::vector<Range> sample_ranges(Reader<T>&, std::span<const double>, std::int64_t, double); \
  template std::optional<Filter<T>> filter_for(Reader<T>&, const std::vector<Range>&, double);          \
  template Tally filter_pass(Reader<T>&, const Filter<T>&, const Centre*);                              \
  template std::vector<Segment<T>> split_by_bracket(const Reader<T>&, const Filter<T>&);                \
  template void select_in_brackets(const Filter<T>&, const Tally&, std::span<const Segment<T>>,         \
                                   std::span<const Range>, std::span<Wanted<T>>);
// NOLINTEND(bugprone-macro-parentheses)
SPOTTER_INSTANTIATE(float)
SPOTTER_INSTANTIATE(double)

}  // namespace spotter::detail::statistics::cpu
