// A quickselect for several ranks at once, which partitions whole vectors.

#if defined(SPOTTER_SELECT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_SELECT_INL
#undef SPOTTER_SELECT_INL
#else
#define SPOTTER_SELECT_INL
#endif

#include <algorithm>
#include <cmath>

#include "statistics/cpu/kernels.hpp"
#include "statistics/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

template <class T>
std::size_t split(std::span<T> values, T pivot, T* rest) {
  const Tag<T> d;
  constexpr std::size_t lanes = lanes_of<T>;
  const auto bound = hn::Set(d, pivot);
  T* const data = values.data();
  T* below = data;
  const auto place = [&](hn::Vec<Tag<T>> x) HWY_ATTR {
    const std::size_t count = store_chosen(d, x, hn::Lt(x, bound), below);
    store_chosen(d, x, hn::Ge(x, bound), rest);
    below += count;
    rest += lanes - count;
  };

  // Loading ahead of the stores spares each load from waiting to learn whether it overlaps one.
  std::size_t index = 0;
  for (; index + 4 * lanes <= values.size(); index += 4 * lanes) {
    const auto first = hn::LoadU(d, data + index);
    const auto second = hn::LoadU(d, data + index + lanes);
    const auto third = hn::LoadU(d, data + index + 2 * lanes);
    const auto fourth = hn::LoadU(d, data + index + 3 * lanes);
    place(first);
    place(second);
    place(third);
    place(fourth);
  }
  for (; index + lanes <= values.size(); index += lanes) place(hn::LoadU(d, data + index));
  // Lanes past the end become infinite, and so land in the slack after the rest.
  place(hn::IfThenElse(hn::FirstN(d, values.size() - index), hn::LoadU(d, data + index), hn::Inf(d)));
  return static_cast<std::size_t>(below - data);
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

/// A value that cuts off as much as it safely can beside the wanted fractions, from `first` to `last`, or else halves.
template <std::size_t samples, class T>
T choose_pivot(std::span<const T> values, float first, float last) {
  std::array<T, samples> sample;
  const std::size_t stride = values.size() / samples;
  for (std::size_t index = 0; index < samples; ++index) sample[index] = values[index * stride + stride / 2];
  constexpr float margin = samples > 16 ? 0.08F : 0.11F;
  const float aim = std::clamp(0.5F, std::min(first - margin, 1.0F), 1.0F);
  const float fraction = std::min(aim, last + margin);
  return FewValues<T, samples>{sample}.at(static_cast<std::int64_t>(fraction * samples));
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
    T pivot = values.size() < worth_a_larger_sample ? choose_pivot<16, T>(values, first, last)
                                                    : choose_pivot<32, T>(values, first, last);
    const bool ties = pivot == floor;
    if (ties) pivot = std::nextafter(pivot, std::numeric_limits<T>::infinity());

    const std::size_t below = split(values, pivot, spare);
    const std::int64_t cut = first_rank + static_cast<std::int64_t>(below);
    std::size_t lower = 0;
    while (lower < wanted.size() && wanted[lower].rank < cut) ++lower;
    // The upper part goes first, so that whatever follows a part in its buffer is always free.
    select_above(pivot, depth + 1, {spare, values.size() - below}, values.data() + below, cut, wanted.subspan(lower));
    values = values.first(below);
    wanted = wanted.first(lower);
    if (ties) {
      for (Wanted<T>& one : wanted) one.value = floor;
      return;
    }
  }
}

template <class T>
void select(std::span<T> values, T* spare, std::int64_t first_rank, std::span<Wanted<T>> wanted) {
  select_above(-std::numeric_limits<T>::infinity(), 0, values, spare, first_rank, wanted);
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
