// A quickselect for several ranks at once, which partitions whole vectors.

#if defined(SPOTTER_SELECT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_SELECT_INL
#undef SPOTTER_SELECT_INL
#else
#define SPOTTER_SELECT_INL
#endif

#include <algorithm>
#include <cmath>
#include <utility>

#include "statistics/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

template <class T>
std::size_t partition(std::span<const T> values, T pivot, T* const target) {
  const Tag<T> d;
  constexpr std::size_t lanes = lanes_of<T>;
  T* below = target;
  T* rest = target + values.size();
  // The odd values go first. The gap between the two parts is then whole vectors, so a store spoils neither.
  const std::size_t odd = values.size() % lanes;
  for (const T value : values.first(odd)) {
    *below = rest[-1] = value;
    const bool is_below = value < pivot;
    below += is_below;
    rest -= !is_below;
  }
  const auto bound = hn::Set(d, pivot);
  const auto test = [&](hn::Vec<Tag<T>> x) HWY_ATTR { return bits_of(d, hn::Lt(x, bound)); };
  const auto place = [&](hn::Vec<Tag<T>> x, std::uint64_t chosen) HWY_ATTR {
    const std::size_t count = hwy::PopCount(chosen);
    const auto sorted = compress(d, x, chosen);
    hn::StoreU(sorted, d, below);
    if constexpr (has_mask_registers) {
      hn::BlendedStore(compress(d, x, ~chosen), hn::FirstN(d, lanes - count), d, rest - (lanes - count));
    } else {
      hn::StoreU(sorted, d, rest - lanes);
    }
    prefetch_ahead(below, 1024);
    prefetch_ahead(rest, -1024);
    below += count;
    rest -= lanes - count;
  };
  for_each_vector(values.data() + odd, values.size() / lanes, test, place);
  return static_cast<std::size_t>(below - target);
}

/// Order statistics of up to `capacity` values, found without a branch by comparing all pairs.
template <class T, std::size_t capacity>
class FewValues {
 public:
  HWY_INLINE explicit FewValues(std::span<const T> values) {
    for (std::size_t part = 0; part < parts; ++part) {
      const std::size_t left = values.size() - std::min(values.size(), part * lanes);
      values_[part] = hn::IfThenElse(hn::FirstN(d, left), hn::LoadU(d, values.data() + part * lanes), hn::Inf(d));
      smaller_[part] = hn::Zero(di);
    }
    for (const T value : values) {
      for (std::size_t part = 0; part < parts; ++part) {
        const auto is_smaller = hn::RebindMask(di, hn::Lt(hn::Set(d, value), values_[part]));
        smaller_[part] = hn::IfThenElse(is_smaller, hn::Add(smaller_[part], hn::Set(di, 1)), smaller_[part]);
      }
    }
  }

  /// The greatest value that has at most `rank` smaller ones.
  [[nodiscard]] HWY_INLINE T at(std::int64_t rank) const {
    const auto limit = hn::Set(di, static_cast<hwy::MakeSigned<T>>(rank));
    auto greatest = hn::Neg(hn::Inf(d));
    for (std::size_t part = 0; part < parts; ++part) {
      const auto too_high = hn::RebindMask(d, hn::Gt(smaller_[part], limit));
      greatest = hn::IfThenElse(too_high, greatest, hn::Max(greatest, values_[part]));
    }
    return hn::GetLane(hn::MaxOfLanes(d, greatest));
  }

 private:
  static constexpr Tag<T> d{};
  static constexpr hn::RebindToSigned<Tag<T>> di{};
  static constexpr std::size_t lanes = lanes_of<T>;
  static constexpr std::size_t parts = capacity / lanes;

  hn::Vec<Tag<T>> values_[parts];
  hn::Vec<hn::RebindToSigned<Tag<T>>> smaller_[parts];
};

/// The values at two fractions of a small sample, which are infinite beyond its ends.
template <std::size_t samples, class T>
std::array<T, 2> estimate(std::span<const T> values, std::array<float, 2> fractions) {
  std::array<T, samples> sample;
  const std::size_t stride = values.size() / samples;
  for (std::size_t index = 0; index < samples; ++index) sample[index] = values[index * stride + stride / 2];
  const FewValues<T, samples> sorted{sample};
  constexpr T infinity = std::numeric_limits<T>::infinity();
  const auto at = [&](float fraction) HWY_ATTR {
    return fraction < 0    ? -infinity
           : fraction >= 1 ? infinity
                           : sorted.at(static_cast<std::int64_t>(fraction * samples));
  };
  return {at(fractions[0]), at(fractions[1])};
}

/// It stores half as often as partition() does.
template <class T>
std::span<T> keep_between(std::span<const T> values, T low, T high, T* const target, std::int64_t& below) {
  const Tag<T> d;
  T* next = target;
  Counter<T> too_low;
  for_each_vector(
      values.data(), values.size() / lanes_of<T>,
      [&](hn::Vec<Tag<T>> x) HWY_ATTR {
        const auto is_low = hn::Lt(x, hn::Set(d, low));
        too_low.add(is_low);
        return bits_of(d, hn::AndNot(is_low, hn::Le(x, hn::Set(d, high))));
      },
      [&](hn::Vec<Tag<T>> x, std::uint64_t chosen) HWY_ATTR { next += store_chosen(d, x, chosen, next); });
  below += too_low.total();
  for (const T value : values.last(values.size() % lanes_of<T>)) {
    *next = value;
    next += static_cast<int>(value >= low) & static_cast<int>(value <= high);
    below += value < low ? 1 : 0;
  }
  return {target, next};
}

/// `floor` is a value that none is below. A pivot that equals it shows many ties, which are then split off together.
template <class T>
void select_above(T floor, int depth, std::span<T> values, T* spare, std::int64_t first_rank,
                  std::span<Wanted<T>> wanted) {
  constexpr std::size_t few = 32;
  constexpr std::size_t worth_a_larger_sample = 2048;
  constexpr int deepest = 64;

  for (; !wanted.empty(); ++depth) {
    if (values.size() <= few) {
      const FewValues<T, few> all{values};
      for (Wanted<T>& one : wanted) one.value = all.at(one.rank - first_rank);
      return;
    }
    if (depth > deepest) {
      std::sort(values.begin(), values.end());
      for (Wanted<T>& one : wanted) one.value = values[one.rank - first_rank];
      return;
    }
    const float unit = 1 / static_cast<float>(values.size());
    const float first = static_cast<float>(wanted.front().rank - first_rank) * unit;
    const float last = static_cast<float>(wanted.back().rank - first_rank) * unit;
    const auto values_at = [&](float low, float high) HWY_ATTR {
      return values.size() < worth_a_larger_sample ? estimate<16, T>(values, {low, high})
                                                   : estimate<32, T>(values, {low, high});
    };
    if (last - first < 0.1F) {
      // Ranks that lie together are nearly always in a band around their place, and the rest need not be kept.
      const float margin =
          0.03F + (values.size() < worth_a_larger_sample ? 0.4F : 0.3F) * std::sqrt(first * std::max(1 - first, 0.0F));
      const auto [low, high] = values_at(first - margin, last + margin);
      std::int64_t start = first_rank;
      const std::span<T> band = keep_between<T>(values, low, high, spare, start);
      if (start <= wanted.front().rank && wanted.back().rank < start + std::ssize(band) &&
          band.size() < values.size() * 3 / 4) {
        spare = std::exchange(values, band).data();
        first_rank = start;
        continue;
      }
    }
    const float middle = std::clamp(0.5F, first, last);
    T pivot = values_at(std::clamp(middle, 0.15F, 0.85F), -1)[0];
    const bool ties = pivot == floor;
    if (ties) pivot = std::nextafter(pivot, std::numeric_limits<T>::infinity());

    const std::size_t below = partition<T>(values, pivot, spare);
    const std::int64_t cut = first_rank + static_cast<std::int64_t>(below);
    std::size_t lower = 0;
    while (lower < wanted.size() && wanted[lower].rank < cut) ++lower;
    select_above(pivot, depth + 1, {spare + below, values.size() - below}, values.data() + below, cut,
                 wanted.subspan(lower));
    values = {std::exchange(spare, values.data()), below};
    wanted = wanted.first(lower);
    if (ties) {
      for (Wanted<T>& one : wanted) one.value = floor;
      return;
    }
  }
}

template <class T>
void select(std::span<T> values, T* spare, std::span<Wanted<T>> wanted) {
  select_above(-std::numeric_limits<T>::infinity(), 0, values, spare, 0, wanted);
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
