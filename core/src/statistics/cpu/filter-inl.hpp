// The main pass over a tensor: moments, and a Filter.

#if defined(SPOTTER_FILTER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_FILTER_INL
#undef SPOTTER_FILTER_INL
#else
#define SPOTTER_FILTER_INL
#endif

#include <cstring>

#include "statistics/cpu/passes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
using Keys = hn::Vec<Tag<std::int8_t>>;

/// What LogKeys gives, for a group.
template <bool upper_half>
HWY_INLINE Keys log_keys_of(const float* group, const LogKeys& keys) {
  const Tag<float> d;
  const Tag<std::int32_t> d32;
  const Tag<std::int16_t> d16;
  const Tag<std::uint16_t> du16;
  hn::Vec<Tag<std::int16_t>> signs[2], levels[2];
  for (std::size_t pair = 0; pair < 2; ++pair) {
    const auto bits = [&](std::size_t part) HWY_ATTR {
      const auto x = hn::LoadU(d, group + (2 * pair + part) * lanes_of<float>);
      return hn::BitCast(d32, upper_half ? x : hn::Sub(x, hn::Set(d, keys.centre)));
    };
    if constexpr (upper_half) {
      signs[pair] = narrow(hn::ShiftRight<16>(bits(0)), hn::ShiftRight<16>(bits(1)));
      const auto distance = hn::And(hn::BitCast(du16, signs[pair]), hn::Set(du16, INT16_MAX));
      levels[pair] =
          hn::BitCast(d16, hn::SaturatedSub(distance, hn::Set(du16, static_cast<std::uint16_t>(keys.base >> 16))));
    } else {
      const auto steps = [&](std::size_t part) HWY_ATTR {
        return hn::ShiftRightSame(hn::Sub(hn::And(bits(part), hn::Set(d32, INT32_MAX)), hn::Set(d32, keys.base)),
                                  keys.shift);
      };
      signs[pair] = narrow(bits(0), bits(1));
      levels[pair] = hn::Max(narrow(steps(0), steps(1)), hn::Zero(d16));
    }
    levels[pair] = hn::MulHigh(levels[pair], hn::Set(d16, keys.factor));
  }
  return in_order(hn::Xor(narrow(levels[0], levels[1]), hn::BroadcastSignBit(narrow(signs[0], signs[1]))));
}

/// The small integers that `part(index)` gives for each vector of T in a group, as bytes.
template <class T, class Part>
HWY_INLINE Keys as_bytes(Part part) {
  const Tag<std::int32_t> di;
  const auto quarter = [&](std::size_t index) HWY_ATTR {
    if constexpr (sizeof(T) == 4) {
      return hn::BitCast(di, part(index));
    } else {
      return hn::ConcatEven(di, hn::BitCast(di, part(2 * index + 1)), hn::BitCast(di, part(2 * index)));
    }
  };
  return in_order(narrow(narrow(quarter(0), quarter(1)), narrow(quarter(2), quarter(3))));
}

template <class T>
HWY_INLINE Keys threshold_keys_of(const T* group, std::span<const T> thresholds) {
  const Tag<T> d;
  Counter<T> reached[sizeof(T)];
  for (const T threshold : thresholds) {
    for (std::size_t part = 0; part < sizeof(T); ++part)
      reached[part].add(hn::Ge(hn::LoadU(d, group + part * lanes_of<T>), hn::Set(d, threshold)));
  }
  return as_bytes<T>([&](std::size_t part) HWY_ATTR { return reached[part].lanes(); });
}

/// A bit for each value of a group that equals `tie`.
template <class T>
HWY_INLINE std::uint64_t equal_bits(const T* group, T tie) {
  const Tag<T> d;
  const auto equal = [&](std::size_t part)
                         HWY_ATTR { return hn::Eq(hn::LoadU(d, group + part * lanes_of<T>), hn::Set(d, tie)); };
  if constexpr (has_mask_registers) {
    std::uint64_t bits = 0;
    for (std::size_t part = 0; part < sizeof(T); ++part) bits |= bits_of(d, equal(part)) << part * lanes_of<T>;
    return bits;
  } else {
    const Keys bytes = as_bytes<T>([&](std::size_t part) HWY_ATTR { return hn::VecFromMask(d, equal(part)); });
    return bits_of(Tag<std::int8_t>{}, hn::MaskFromVec(bytes));
  }
}

/// Counts the keys below three brackets at a time.
inline void count_dropped(std::span<const std::int8_t> keys, std::span<const Bracket> brackets, Tally& tally) {
  const Tag<std::int8_t> d;
  constexpr std::size_t together = 3;
  constexpr std::size_t round = 255 * group_size;
  for (std::size_t first = brackets[0].first_key == INT8_MIN ? 1 : 0; first < brackets.size(); first += together) {
    const std::size_t used = std::min(together, brackets.size() - first);
    Keys bounds[together];
    for (std::size_t one = 0; one < together; ++one)
      bounds[one] = hn::Set(d, static_cast<std::int8_t>(brackets[first + one % used].first_key));
    for (std::size_t start = 0; start < keys.size(); start += round) {
      Counter<std::int8_t> below[together];
#pragma GCC unroll 4
      for (std::size_t index = start; index < std::min(start + round, keys.size()); index += group_size) {
        for (std::size_t one = 0; one < together; ++one) below[one].add(hn::Lt(hn::Load(d, &keys[index]), bounds[one]));
      }
      for (std::size_t one = 0; one < used; ++one) tally.dropped_below[first + one] += below[one].total();
    }
  }
}

/// The values that the steps below take at a time. As one loop, their long chains of work would stall it.
inline constexpr std::size_t run_size = 512;

/// The two slow steps each ask for a part of a later run, so that memory is read all the time. A step that asks for
/// more than its share of the time has to wait, and with AVX-512 the keys take little.
inline constexpr std::size_t quarters_with_keys = has_mask_registers ? 1 : 2;

/// For the group at `start`, its share of `count` quarters of the run.
template <class T>
HWY_INLINE void prefetch_quarters(const T* run, std::size_t start, std::size_t first, std::size_t count) {
  for (std::size_t line = 0; line < count * group_size / 4; line += 64 / sizeof(T))
    prefetch_ahead(run + (first * run_size + count * start) / 4 + line);
}

template <class T>
HWY_NOINLINE void find_keys(std::span<const T> run, const Filter<T>& filter, std::int8_t* keys) {
  const auto find = [&](auto keys_of) HWY_ATTR {
    for (std::size_t start = 0; start < run.size(); start += group_size) {
      prefetch_quarters(run.data(), start, 0, quarters_with_keys);
      hn::Store(keys_of(&run[start]), Tag<std::int8_t>{}, keys + start);
    }
  };
  if constexpr (std::is_same_v<T, float>) {
    const LogKeys log_keys = filter.log_keys;
    if (log_keys.reads_upper_half())
      return find([&](const T* group) HWY_ATTR { return log_keys_of<true>(group, log_keys); });
    if (filter.thresholds.empty())
      return find([&](const T* group) HWY_ATTR { return log_keys_of<false>(group, log_keys); });
  }
  find([&](const T* group) HWY_ATTR { return threshold_keys_of<T>(group, filter.thresholds); });
}

/// Sets a bit in `chosen` for each key that is kept, and raises those keys out of count_dropped()'s sight.
HWY_INLINE void choose(std::span<std::int8_t> keys, const ByteSet kept_keys, std::uint8_t* chosen) {
  const Tag<std::int8_t> d;
#pragma GCC unroll 2
  for (std::size_t start = 0; start < keys.size(); start += group_size) {
    const Keys group = hn::Load(d, &keys[start]);
    const auto is_kept = are_in(kept_keys, group);
    hn::Store(hn::IfThenElse(is_kept, hn::Set(d, INT8_MAX), group), d, &keys[start]);
    hn::StoreMaskBits(d, is_kept, chosen + start / 8);
  }
}

/// Clears the bits of the values that equal `tie`, and returns their number.
template <class T>
HWY_NOINLINE std::int64_t count_tie(std::span<const T> run, T tie, std::uint8_t* chosen) {
  std::size_t count = 0;
  for (std::size_t start = 0; start < run.size(); start += group_size) {
    const std::uint64_t equal = equal_bits(&run[start], tie);
    count += hwy::PopCount(equal);
    std::uint64_t bits = 0;
    std::memcpy(&bits, chosen + start / 8, group_size / 8);
    bits &= ~equal;
    std::memcpy(chosen + start / 8, &bits, group_size / 8);
  }
  return static_cast<std::int64_t>(count);
}

/// The sums keep the arithmetic units busy, and the copying the others.
template <Moments moments, class T>
HWY_INLINE T* sum_and_keep(std::span<const T> run, const std::uint8_t* chosen, Sums<moments, T>& sums, T* kept) {
  const Tag<T> d;
  for (std::size_t start = 0; start < run.size(); start += group_size) {
    prefetch_quarters(run.data(), start, quarters_with_keys, 4 - quarters_with_keys);
    prefetch_ahead(kept, 1024);
#pragma GCC unroll 8
    for (std::size_t lane = 0; lane < group_size; lane += lanes_of<T>) {
      sums.add(&run[start + lane]);
      kept += store_chosen(d, hn::LoadU(d, &run[start + lane]), bits_at<T>(chosen + start / 8, lane), kept);
    }
  }
  return kept;
}

/// `values` are whole groups. Returns the end of what it kept.
template <Moments moments, class T>
T* filter_groups(std::span<const T> values, const Centre& centre, const Filter<T>& filter, T* kept, Tally& tally) {
  alignas(64) std::array<std::int8_t, tile_size> keys;
  std::array<std::uint8_t, run_size / 8> chosen;
  Sums<moments, T> sums{centre};
  for (std::size_t start = 0; start < values.size(); start += run_size) {
    const std::span run = values.subspan(start, std::min(run_size, values.size() - start));
    find_keys(run, filter, &keys[start]);
    choose({&keys[start], run.size()}, filter.kept_keys, chosen.data());
    for (std::size_t tie = 0; tie < filter.ties.size(); ++tie)
      tally.ties[tie] += count_tie(run, filter.ties[tie], chosen.data());
    kept = sum_and_keep(run, chosen.data(), sums, kept);
  }
  sums.add_to(tally);
  count_dropped({keys.data(), values.size()}, filter.brackets, tally);
  return kept;
}
#endif

template <class T>
std::size_t filter_values(std::span<const T> values, const Centre* centre, const Filter<T>& filter, T* const kept,
                          Tally& tally) {
  T* next = kept;
#if HWY_TARGET == HWY_SCALAR
  summarize(values, centre, tally);
#else
  const std::span groups = values.first(values.size() / group_size * group_size);
  values = values.subspan(groups.size());
  next = with_moments(centre, [&]<Moments moments>(const Centre& used)
                                  HWY_ATTR { return filter_groups<moments>(groups, used, filter, kept, tally); });
  for (const T value : values) add_moments(value, centre != nullptr ? *centre : Centre{}, tally);
#endif
  for (const T value : values) {
    const int key = filter.key_of(value);
    if (const auto tie = std::ranges::find(filter.ties, value); tie != filter.ties.end()) {
      ++tally.ties[tie - filter.ties.begin()];
    } else if (filter.kept_keys.contains(key)) {
      *next++ = value;
    } else {
      for (std::size_t index = 0; index < filter.brackets.size(); ++index)
        tally.dropped_below[index] += key < filter.brackets[index].first_key ? 1 : 0;
    }
  }
  // Zeros are either a tie or all kept.
  const auto zero = std::ranges::find(filter.ties, T{0});
  tally.zeros = zero != filter.ties.end() ? tally.ties[zero - filter.ties.begin()]
                                          : count_where<T>({kept, next}, [](T value) HWY_ATTR { return value == 0; });
  return static_cast<std::size_t>(next - kept);
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
