#include "statistics/cpu/digits.hpp"

#include <utility>

namespace spotter::detail::statistics::cpu {
namespace {

/// On each side of the centre.
constexpr std::int64_t most_digits = 32766;

template <class T>
LogDigits<T> digits_spanning(T centre, T nearest, T farthest, std::int64_t count) {
  using Bits = std::make_signed_t<Key<T>>;
  const auto base = std::bit_cast<Bits>(std::abs(nearest));
  const Bits span = std::bit_cast<Bits>(std::abs(farthest)) - base;
  int shift = 0;
  while (span >> shift >= count) ++shift;
  return {0 - centre, std::max<Bits>(base - (Bits{1} << shift), 0), shift, 1 + (span >> shift)};
}

/// The part of `range` whose values have this digit. It has at least one.
template <class T>
Range range_of(const LogDigits<T>& digits, int digit, Range range) {
  const Key<T> end = key_of(static_cast<T>(range.high + 0.0)) + 1;
  const auto first_reaching = [&](int wanted) {
    Key<T> low = key_of(static_cast<T>(range.low));
    for (Key<T> high = end; low < high;) {
      const Key<T> middle = low + (high - low) / 2;
      if (digits(value_of<T>(middle)) < wanted) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  return {value_of<T>(first_reaching(digit)), value_of<T>(first_reaching(digit + 1) - 1)};
}

/// For a digit with too many values to keep: counts finer ones within it.
template <class T>
void select_within(Reader<T>& reader, Range range, std::span<Wanted<T>> wanted) {
  if (range.low == range.high) {
    for (Wanted<T>& one : wanted) one.value = static_cast<T>(range.low);
    return;
  }
  const auto nearest = static_cast<T>(std::clamp(0.0, range.low, range.high));
  const auto finer = digits_spanning<T>(0, nearest, static_cast<T>(std::max(-range.low, range.high)), most_digits);
  reader.pass([&](const Tile<T>& tile) { return count_digits(reader, finer, tile), std::size_t{0}; });
  select_by_digits(reader, finer, range, wanted);
}

}  // namespace

template <class T>
LogDigits<T> choose_digits(Reader<T>& reader, std::size_t ranks) {
  const std::span<T> sample = reader.sample(std::clamp<std::int64_t>(reader.size() / 256, 64, 1024), 3);
  if (sample.empty()) return digits_spanning<T>(0, 1, 1, 1);
  const auto at = [&](double fraction) {
    const auto place = sample.begin() + static_cast<std::ptrdiff_t>(fraction * static_cast<double>(sample.size() - 1));
    std::nth_element(sample.begin(), place, sample.end());
    return *place;
  };
  // Zero is the likeliest tie, so it is the centre unless the values lie far from it for their spread.
  const T median = at(0.5);
  const T centre = std::abs(median) > at(0.75) - at(0.25) ? median : 0;
  T farthest = 0;
  for (T& value : sample) farthest = std::max(farthest, value = std::abs(value - centre));
  for (T& distance : sample) distance = distance > 0 ? distance : farthest;
  // More digits leave fewer values to select among, but their counters must be read and fit the cache.
  const std::int64_t count = std::min(reader.size() / 32, static_cast<std::int64_t>(32 * ranks + 1024));
  return digits_spanning<T>(centre, at(0.002), farthest, std::clamp<std::int64_t>(count, 64, most_digits));
}

template <class T>
void count_digits(const Reader<T>& reader, const LogDigits<T>& digits, const Tile<T>& tile) {
  const std::span found{reinterpret_cast<std::uint16_t*>(tile.output), tile.values.size()};
  reader.run().find_digits(tile.values, digits, found.data());
  tile.counter.add(std::as_bytes(found));
}

template <class T>
void select_by_digits(Reader<T>& reader, const LogDigits<T>& digits, Range range, std::span<Wanted<T>> wanted) {
  std::ranges::sort(wanted, {}, &Wanted<T>::rank);
  const std::vector<double> counts = PatternCounter::take_patterns(reader.counters(), 2 * digits.middle + 1);

  // The digits that one pass is to keep, and the wanted ranks among their values.
  DigitSet marked{std::vector<std::uint8_t>(counts.size())};
  std::vector<Wanted<T>> among_kept;
  std::int64_t to_keep = 0;
  const auto select_marked = [&] {
    if (among_kept.empty()) return;
    reader.pass(
        [&](const Tile<T>& tile) { return reader.run().keep_digits(tile.values, digits, marked, tile.output); });
    reader.select(among_kept);
    for (const Wanted<T>& found : std::exchange(among_kept, {})) wanted[found.place].value = found.value;
    marked = {std::vector<std::uint8_t>(counts.size())};
    to_keep = 0;
  };

  std::int64_t below = 0;
  std::int64_t count = 0;
  for (int digit = 0, next = 0; next < std::ssize(wanted); below += count, ++digit) {
    count = static_cast<std::int64_t>(counts.at(digit));
    const int first = next;
    while (next < std::ssize(wanted) && wanted[next].rank < below + count) ++next;
    if (next == first) continue;
    if (count > reader.capacity() || digit == digits.middle) {
      select_within(reader, range_of(digits, digit, range), wanted.subspan(first, next - first));
      continue;
    }
    if (to_keep + count > reader.capacity()) select_marked();
    for (int index = first; index < next; ++index)
      among_kept.push_back({wanted[index].rank - below + to_keep, 0, index});
    marked.insert(digit);
    to_keep += count;
  }
  select_marked();
}

template LogDigits<float> choose_digits(Reader<float>&, std::size_t);
template LogDigits<double> choose_digits(Reader<double>&, std::size_t);
template void count_digits(const Reader<float>&, const LogDigits<float>&, const Tile<float>&);
template void count_digits(const Reader<double>&, const LogDigits<double>&, const Tile<double>&);
template void select_by_digits(Reader<float>&, const LogDigits<float>&, Range, std::span<Wanted<float>>);
template void select_by_digits(Reader<double>&, const LogDigits<double>&, Range, std::span<Wanted<double>>);

}  // namespace spotter::detail::statistics::cpu
