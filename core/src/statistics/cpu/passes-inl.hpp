// The kernels that read a tile and need no order among its values.

#if defined(SPOTTER_PASSES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_PASSES_INL
#undef SPOTTER_PASSES_INL
#else
#define SPOTTER_PASSES_INL
#endif

#include <algorithm>
#include <cmath>

#include "statistics/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

template <class T>
void decode_elements(const void* elements, const void* minus, DType dtype, std::span<T> values) {
  visit_dtype(dtype, [&]<class Stored>(Stored) HWY_ATTR {
    if constexpr (std::is_same_v<Real<Stored>, T>) {
      const auto* HWY_RESTRICT const a = static_cast<const Stored*>(elements);
      const auto* HWY_RESTRICT const b = static_cast<const Stored*>(minus);
      T* HWY_RESTRICT const target = values.data();
      if (b == nullptr) {
        for (std::size_t index = 0; index < values.size(); ++index) target[index] = to_real(a[index]);
      } else {
        for (std::size_t index = 0; index < values.size(); ++index) target[index] = real_difference(a[index], b[index]);
      }
    }
  });
}

template <class T>
std::size_t keep_finite(std::span<const T> values, T* kept, Tally& tally) {
  const Tag<T> d;
  const auto infinity = hn::Inf(d);
  Counter<T> posinfs;
  Counter<T> neginfs;
  std::size_t count = 0;
  const auto filter = [&](hn::Vec<Tag<T>> x) HWY_ATTR {
    posinfs.add(hn::Eq(x, infinity));
    neginfs.add(hn::Eq(x, hn::Neg(infinity)));
    count += store_chosen(d, x, bits_of(d, hn::Lt(hn::Abs(x), infinity)), kept + count);
  };

  std::size_t index = 0;
  for (; index + lanes_of<T> <= values.size(); index += lanes_of<T>) {
    prefetch_ahead(&values[index]);
    filter(hn::LoadU(d, &values[index]));
  }
  std::array<T, lanes_of<T>> tail;
  tail.fill(std::numeric_limits<T>::quiet_NaN());
  std::copy(values.begin() + index, values.end(), tail.begin());
  filter(hn::LoadU(d, tail.data()));

  tally.posinfs += posinfs.total();
  tally.neginfs += neginfs.total();
  tally.nans += static_cast<std::int64_t>(values.size() - count) - posinfs.total() - neginfs.total();
  return count;
}

template <Moments moments, class T>
void summarize_with(std::span<const T> values, const Centre& centre, Tally& tally) {
  const Tag<T> d;
  Sums<moments, T> sums{centre};
  Counter<T> zeros;
  auto min = hn::Inf(d);
  auto max = hn::Neg(min);
  std::size_t index = 0;
  for (; index < values.size() / group_size * group_size; index += lanes_of<T>) {
    prefetch_ahead(&values[index]);
    const auto x = hn::LoadU(d, &values[index]);
    sums.add(&values[index]);
    zeros.add(hn::Eq(x, hn::Zero(d)));
    min = hn::Min(min, x);
    max = hn::Max(max, x);
  }
  sums.add_to(tally);
  tally.zeros += zeros.total();
  tally.min = std::min<double>(tally.min, hn::GetLane(hn::MinOfLanes(d, min)));
  tally.max = std::max<double>(tally.max, hn::GetLane(hn::MaxOfLanes(d, max)));
  for (const double value : values.subspan(index)) {
    add_moments(value, centre, tally);
    tally.zeros += value == 0 ? 1 : 0;
    tally.min = std::min(tally.min, value);
    tally.max = std::max(tally.max, value);
  }
}

template <class T>
void summarize(std::span<const T> values, const Centre* centre, Tally& tally) {
  with_moments(centre,
               [&]<Moments moments>(const Centre& used) HWY_ATTR { summarize_with<moments>(values, used, tally); });
}

template <class T, class Test>
HWY_INLINE std::int64_t count_where(std::span<const T> values, Test test) {
  std::int64_t total = 0;
  // A count as wide as T vectorises best, and cannot overflow within a tile.
  for (std::size_t start = 0; start < values.size(); start += tile_size) {
    Key<T> count = 0;
    for (const T value : values.subspan(start, std::min(tile_size, values.size() - start)))
      count += test(value) ? 1 : 0;
    total += static_cast<std::int64_t>(count);
  }
  return total;
}

template <class T>
std::int64_t count_below(std::span<const T> values, T bound) {
  return count_where(values, [bound](T value) HWY_ATTR { return value < bound; });
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
