// The kernels that fill histograms.

#if defined(SPOTTER_COUNTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_COUNTS_INL
#undef SPOTTER_COUNTS_INL
#else
#define SPOTTER_COUNTS_INL
#endif

#include <cstring>
#include <optional>

#include "statistics/cpu/select-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

template <class T>
void find_digits(std::span<const T> values, LogDigits<T> digits, std::uint16_t* HWY_RESTRICT found) {
  std::size_t index = 0;
#if HWY_TARGET != HWY_SCALAR
  // What LogDigits gives, with half of the work on lanes of 16 bits.
  if constexpr (std::is_same_v<T, float>) {
    const Tag<std::int32_t> d32;
    const Tag<std::int16_t> d16;
    const auto middle = hn::Set(d16, static_cast<std::int16_t>(digits.middle));
    for (; index + lanes_of<std::int16_t> <= values.size(); index += lanes_of<std::int16_t>) {
      const auto bits = [&](std::size_t part) HWY_ATTR {
        prefetch_ahead(&values[index + part * lanes_of<T>]);
        return hn::BitCast(d32, hn::Add(hn::LoadU(Tag<T>{}, &values[index + part * lanes_of<T>]),
                                        hn::Set(Tag<T>{}, digits.minus_centre)));
      };
      const auto level_of = [&](auto one) HWY_ATTR {
        return hn::Shr(hn::Sub(hn::And(one, hn::Set(d32, INT32_MAX)), hn::Set(d32, digits.base)),
                       hn::Set(d32, digits.shift));
      };
      const auto a = bits(0), b = bits(1);
      const auto level = hn::Min(hn::Max(narrow(level_of(a), level_of(b)), hn::Set(d16, 1)), middle);
      const auto digit = hn::Add(middle, hn::Max(hn::Min(narrow(a, b), level), hn::Neg(level)));
      hn::StoreU(in_order<std::int64_t>(digit), d16, reinterpret_cast<std::int16_t*>(found + index));
    }
  }
#endif
  for (; index < values.size(); ++index) found[index] = digits(values[index]);
}

/// `choose(found, bits)` sets a bit for each of 64 digits whose value is to be kept. `kept` may be where the values
/// are.
template <class T, class Choose>
HWY_INLINE std::size_t keep_by_digit(std::span<const T> values, LogDigits<T> digits, Choose choose, T* const kept) {
  // Short runs, so that memory is read while the last one is worked on.
  alignas(64) std::array<std::uint16_t, 256> found{};
  std::array<std::uint8_t, found.size() / 8 + 8> chosen;
  T* next = kept;
  for (std::size_t start = 0; start < values.size(); start += found.size()) {
    const std::span run = values.subspan(start, std::min(found.size(), values.size() - start));
    find_digits(run, digits, found.data());
    for (std::size_t index = 0; index < run.size(); index += 64) choose(&found[index], &chosen[index / 8]);
    const std::size_t whole = run.size() / lanes_of<T> * lanes_of<T>;
#pragma GCC unroll 4
    for (std::size_t index = 0; index < whole; index += lanes_of<T>)
      next += store_chosen(Tag<T>{}, hn::LoadU(Tag<T>{}, &run[index]), bits_at<T>(chosen.data(), index), next);
    for (std::size_t index = whole; index < run.size(); ++index) {
      if ((chosen[index / 8] >> index % 8 & 1) != 0) *next++ = run[index];
    }
  }
  return static_cast<std::size_t>(next - kept);
}

template <class T>
std::size_t keep_digits(std::span<const T> values, LogDigits<T> digits, const DigitSet& set, T* const kept) {
#if HWY_TARGET != HWY_SCALAR
  const auto choose_likely = [hashes = set.hashes](const std::uint16_t* found, std::uint8_t* chosen) HWY_ATTR {
    const Tag<std::int16_t> d;
    for (std::size_t start = 0; start < 64; start += group_size) {
      const auto has_hash = [&](std::size_t which) HWY_ATTR {
        const auto hash = [&](std::size_t half) HWY_ATTR {
          const auto some = hn::Load(d, reinterpret_cast<const std::int16_t*>(found) + start + half * group_size / 2);
          return hn::ShiftRight<8>(hn::Mul(some, hn::Set(d, DigitSet::factors[which])));
        };
        return are_in(hashes[which], in_order<std::int64_t>(narrow(hash(0), hash(1))));
      };
      hn::StoreMaskBits(Tag<std::int8_t>{}, hn::And(has_hash(0), has_hash(1)), chosen + start / 8);
    }
  };
  // With more digits, most hashes are in the sets.
  if (set.size < 200) values = {kept, keep_by_digit(values, digits, choose_likely, kept)};
#endif
  const auto choose_exactly = [contains = set.contains.data()](const std::uint16_t* found, std::uint8_t* chosen)
                                  HWY_ATTR {
                                    for (std::size_t byte = 0; byte < 8; ++byte) {
                                      unsigned bits = 0;
                                      for (std::size_t bit = 8; bit-- > 0;)
                                        bits = 2 * bits + contains[found[8 * byte + bit]];
                                      chosen[byte] = static_cast<std::uint8_t>(bits);
                                    }
                                  };
  return keep_by_digit(values, digits, choose_exactly, kept);
}

/// One multiplication finds the bin of nearly every value. Only one that may be on an edge is compared with it.
template <class T, class Bin>
void find_bins(std::span<const T> values, const Bins& bins, Bin* HWY_RESTRICT found) {
  constexpr std::size_t run = 64;
  const Bins::Estimate estimate = bins.estimate();
  // T's own three roundings add to the doubt. Near the ends of its range there are more.
  const double doubt = estimate.doubt + 4.0 * std::numeric_limits<T>::epsilon() * estimate.count;
  const bool in_range = estimate.density > estimate.count * 0x1p-127 && estimate.density < 0x1p120;
  const T* HWY_RESTRICT const source = values.data();
  std::size_t index = 0;
  if (estimate.count == 1) return std::fill(found, found + values.size(), 0);
  const auto origin = static_cast<T>(in_range ? estimate.origin : 0);
  const auto density = static_cast<T>(in_range ? estimate.density : 0);
  const auto bin_at = [&, last = static_cast<T>(estimate.count - 0.5)](std::size_t one, double error) HWY_ATTR {
    return static_cast<int>(std::min((source[index + one] - origin) * density, last) + static_cast<T>(error));
  };
  // A value on an edge is often a tie.
  std::pair<T, Bin> latest{origin, 0};
  for (; in_range && doubt < 0.25 && index + run <= values.size(); index += run) {
    for (std::size_t line = 0; line < run; line += 64 / sizeof(T)) prefetch_ahead(source + index + line);
    int unsure = 0;
    for (std::size_t one = 0; one < run; ++one) {
      found[index + one] = static_cast<Bin>(bin_at(one, -doubt));
      unsure |= bin_at(one, -doubt) ^ bin_at(one, doubt);
    }
    for (std::size_t one = 0; HWY_UNLIKELY(unsure != 0) && one < run; ++one) {
      if (bin_at(one, -doubt) == bin_at(one, doubt)) continue;
      if (const T value = source[index + one]; value != latest.first)
        latest = {value, static_cast<Bin>(bins.index(value))};
      found[index + one] = latest.second;
    }
  }
  for (; index < values.size(); ++index) found[index] = static_cast<Bin>(bins.index(source[index]));
}

HWY_INLINE std::uint16_t pattern_at(const std::byte* patterns, std::size_t index) {
  std::uint16_t pattern = 0;
  std::memcpy(&pattern, patterns + 2 * index, sizeof pattern);
  return pattern;
}

/// A pattern that about a fifth of them or more have, if a quick look finds one.
inline std::optional<std::uint16_t> frequent_pattern(const std::byte* patterns, std::size_t count) {
  std::array<std::uint16_t, 32> probe;
  if (count < 4 * probe.size()) return std::nullopt;
  const std::size_t stride = (count / probe.size() - 1) | 1;
  for (std::size_t index = 0; index < probe.size(); ++index) probe[index] = pattern_at(patterns, index * stride);
  for (std::size_t index = 0; index < probe.size(); index += 6) {
    std::uint16_t equal = 0;
    for (const std::uint16_t other : probe) equal += static_cast<std::uint16_t>(other == probe[index]);
    if (equal >= 7) return probe[index];
  }
  return std::nullopt;
}

/// Copies all patterns but `frequent` to `others`, which may be where they are, and returns their number.
inline std::size_t remove_pattern(const std::byte* patterns, std::size_t count, std::uint16_t frequent,
                                  std::uint16_t* const others) {
  std::uint16_t* next = others;
  std::size_t index = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<std::uint8_t> bytes;
  const hn::Full128<std::uint16_t> d;
  const auto unwanted = hn::Set(d, frequent);
#pragma GCC unroll 4
  for (; index + 8 <= count; index += 8) {
    prefetch_ahead(patterns + 2 * index);
    const auto eight = hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(patterns) + 2 * index);
    const std::uint64_t chosen = bits_of(d, hn::Eq(hn::BitCast(d, eight), unwanted)) ^ 0xff;
    const auto order = hn::Load(bytes, chosen_first<std::uint8_t, 16, 8>[chosen].data());
    hn::StoreU(hn::BitCast(d, hn::TableLookupBytes(eight, order)), d, next);
    next += hwy::PopCount(chosen);
  }
#endif
  for (; index < count; ++index) {
    *next = pattern_at(patterns, index);
    next += *next != frequent ? 1 : 0;
  }
  return static_cast<std::size_t>(next - others);
}

inline void count_patterns(std::span<const std::byte> bytes, std::uint32_t* counters) {
  // As far as the prefetches run ahead, so that a look at a whole run finds it in the cache.
  constexpr std::size_t run = 2048;
  std::array<std::uint16_t, run> others;
  for (std::size_t start = 0; start < bytes.size() / 2; start += run) {
    const std::byte* patterns = &bytes[2 * start];
    std::size_t count = std::min(run, bytes.size() / 2 - start);
    // Each increment of a counter waits for the one before, so frequent patterns, such as zeros, are counted at once.
    while (const std::optional<std::uint16_t> frequent = frequent_pattern(patterns, count)) {
      const std::size_t left = remove_pattern(patterns, count, *frequent, others.data());
      counters[*frequent] += static_cast<std::uint32_t>(count - left);
      patterns = reinterpret_cast<const std::byte*>(others.data());
      count = left;
    }
    std::size_t index = 0;
    for (; index + 32 <= count; index += 32) {
      prefetch_ahead(patterns + 2 * index);
#pragma GCC unroll 8
      for (std::size_t four = 0; four < 32; four += 4) {
        std::uint64_t word = 0;
        std::memcpy(&word, patterns + 2 * (index + four), sizeof word);
        for (int shift = 0; shift < 64; shift += 16) ++counters[word >> shift & 0xffff];
      }
    }
    for (; index < count; ++index) ++counters[pattern_at(patterns, index)];
  }
}

template <class T>
void count_window(std::span<const T> values, const Window& window, double* counters) {
  const T low = value_of<T>(static_cast<Key<T>>(window.first));
  const T high = value_of<T>(static_cast<Key<T>>(window.last));
  // Windows are narrow, so the few values inside are set aside, and counted one by one.
  std::array<T, tile_size> buffer;
  std::int64_t below = 0;
  for (const T value : keep_between(values, low, high, buffer.data(), below)) {
    if (const int counter = window.counter_of(value); counter > 0) ++counters[counter];
  }
  counters[0] += static_cast<double>(below);
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
