// The kernels of the main pass over a tensor.

#if defined(SPOTTER_PASSES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_PASSES_INL
#undef SPOTTER_PASSES_INL
#else
#define SPOTTER_PASSES_INL
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>

#include "statistics/cpu/accumulators-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

/// The hardware's own prefetcher stops at each page, and runs too little ahead of a loop that computes this much.
HWY_INLINE void prefetch_ahead(const void* address) {
  constexpr std::uintptr_t distance = 4096;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the tensor, where a pointer may not
  hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(address) + distance));
}

template <class T>
void decode_elements(const void* elements, DType dtype, std::int64_t stride, std::span<T> values) {
  visit_dtype(dtype, [&]<class Stored>(Stored) HWY_ATTR {
    if constexpr (std::is_same_v<Real<Stored>, T>) {
      const auto* HWY_RESTRICT const source = static_cast<const Stored*>(elements);
      T* HWY_RESTRICT const target = values.data();
      const std::int64_t count = std::ssize(values);
      if (stride == 1) {
        for (std::int64_t index = 0; index < count; ++index) target[index] = to_real(source[index]);
      } else {
        for (std::int64_t index = 0; index < count; ++index) target[index] = to_real(source[index * stride]);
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
    count += store_chosen(d, x, hn::Lt(hn::Abs(x), infinity), kept + count);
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

/// The moments and zeros of a value that is left over after the whole vectors.
HWY_INLINE void tally_one(double value, const Centre& centre, Tally& tally) {
  const double deviation = value * centre.scale - centre.shift;
  tally.sum += deviation;
  tally.squares += deviation * deviation;
  tally.magnitudes += std::abs(value) * centre.scale;
  tally.zeros += value == 0 ? 1 : 0;
}

template <Moments moments, class T>
void survey_with(std::span<const T> values, const Centre& centre, Tally& tally) {
  const Tag<T> d;
  Sums<moments, T> sums{centre};
  Counter<T> zeros;
  auto min = hn::Inf(d);
  auto max = hn::Neg(min);
  std::size_t index = 0;
  for (; index + lanes_of<T> <= values.size(); index += lanes_of<T>) {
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
    tally_one(value, centre, tally);
    tally.min = std::min(tally.min, value);
    tally.max = std::max(tally.max, value);
  }
}

/// Finds the class of each lane, and with it the class's bracket and its 1 among eight counters of four bits.
template <class T>
class Classifier {
 public:
  using Vector = hn::Vec<Tag<T>>;
  struct Found {
    Vector lo, hi;
    Bits<T> one;
  };

  HWY_INLINE explicit Classifier(const Brackets<T>& brackets) : brackets_{brackets} {
    if constexpr (by_table) {
      std::array<T, lanes_of<T>> lo{}, next_lo{}, hi{};
      std::array<hwy::MakeUnsigned<T>, lanes_of<T>> one{};
      for (int c = 0; c < classes; ++c) {
        lo[c] = brackets.lo[c];
        next_lo[c] = brackets.lo[c | 1];
        hi[c] = brackets.hi[c];
        one[c] = 1U << 4 * c;
      }
      table_ = {hn::LoadU(d, lo.data()), hn::LoadU(d, hi.data()), hn::LoadU(du, one.data())};
      next_lo_ = hn::LoadU(d, next_lo.data());
    }
  }

  HWY_INLINE Found operator()(Vector x) const {
    if constexpr (by_table) {
      auto c = pair_of(x);
      c = add_if(hn::Ge(x, hn::TableLookupLanes(next_lo_, hn::IndicesFromVec(d, c))), c, 1);
      return {hn::TableLookupLanes(table_.lo, hn::IndicesFromVec(d, c)),
              hn::TableLookupLanes(table_.hi, hn::IndicesFromVec(d, c)),
              hn::TableLookupLanes(table_.one, hn::IndicesFromVec(du, c))};
    } else {
      Found found{hn::Set(d, brackets_.lo[0]), hn::Set(d, brackets_.hi[0]), hn::Set(du, 1)};
      for (int c = 1; c < classes; ++c) {
        const auto reached = hn::Ge(x, hn::Set(d, brackets_.lo[c]));
        found = {hn::IfThenElse(reached, hn::Set(d, brackets_.lo[c]), found.lo),
                 hn::IfThenElse(reached, hn::Set(d, brackets_.hi[c]), found.hi),
                 hn::IfThenElse(hn::RebindMask(du, reached), hn::Set(du, 1U << 4 * c), found.one)};
      }
      return found;
    }
  }

 private:
  static constexpr Tag<T> d{};
  static constexpr hn::RebindToUnsigned<Tag<T>> du{};
  static constexpr bool by_table = lanes_of<T> >= classes;

  static HWY_INLINE Bits<T> all_ones(hn::Mask<Tag<T>> condition) {
    return hn::VecFromMask(du, hn::RebindMask(du, condition));
  }

  static HWY_INLINE Bits<T> add_if(hn::Mask<Tag<T>> condition, Bits<T> c, unsigned step) {
    if (!has_mask_registers && step == 1) return hn::Sub(c, all_ones(condition));
    return add_where<T>(condition, c, hn::Set(du, step));
  }

  /// The class, rounded down to an even one.
  [[nodiscard]] HWY_INLINE Bits<T> pair_of(Vector x) const {
    const auto reaches = [&](int c) HWY_ATTR { return hn::Ge(x, hn::Set(d, brackets_.lo[c])); };
    if constexpr (has_mask_registers) {
      const auto upper_half = reaches(4);
      const auto quarter = hn::IfThenElse(upper_half, hn::Set(d, brackets_.lo[6]), hn::Set(d, brackets_.lo[2]));
      return add_if(hn::Ge(x, quarter), hn::IfThenElseZero(hn::RebindMask(du, upper_half), hn::Set(du, 4)), 2);
    } else {
      // One comparison more than a binary search, but none waits for another.
      const auto pairs =
          add_if(reaches(6), add_if(reaches(4), hn::ShiftRight<8 * sizeof(T) - 1>(all_ones(reaches(2))), 1), 1);
      return hn::Add(pairs, pairs);
    }
  }

  Brackets<T> brackets_;
  Found table_{};
  Vector next_lo_{};
};

template <class T>
bool classify_one(T value, const Brackets<T>& brackets, Tally& tally) {
  int c = 0;
  for (int next = 1; next < classes; ++next) c += value >= brackets.lo[next] ? 1 : 0;
  ++tally.in_class[c];
  if (!brackets.count_ends) return value <= brackets.hi[c];
  tally.at_lo[c] += value == brackets.lo[c] ? 1 : 0;
  tally.at_hi[c] += value == brackets.hi[c] ? 1 : 0;
  return value > brackets.lo[c] && value < brackets.hi[c];
}

template <Moments moments, bool count_ends, class T>
std::size_t classify_with(std::span<const T> values, const Centre& centre, const Brackets<T>& brackets, T* const kept,
                          Tally& tally) {
  const Tag<T> d;
  constexpr std::size_t lanes = lanes_of<T>;
  const Classifier<T> classifier{brackets};
  Sums<moments, T> sums{centre};
  Counter<T> zeros;
  ClassCounters<T> in_class;
  ClassCounters<T> at_lo;
  ClassCounters<T> at_hi;
  T* next_kept = kept;

  const T* next = values.data();
  for (std::size_t vectors = values.size() / lanes; vectors > 0;) {
    const std::size_t round = std::min(vectors, ClassCounters<T>::capacity);
    vectors -= round;
    Bits<T> in_class_now = no_bits<T>();
    Bits<T> at_lo_now = no_bits<T>();
    Bits<T> at_hi_now = no_bits<T>();
    const auto count = [&](const T* place) HWY_ATTR {
      prefetch_ahead(place);
      const auto x = hn::LoadU(d, place);
      zeros.add(hn::Eq(x, hn::Zero(d)));
      const auto [lo, hi, one] = classifier(x);
      in_class_now = hn::Add(in_class_now, one);
      if constexpr (!count_ends) return hn::Le(x, hi);
      at_lo_now = add_where<T>(hn::Eq(x, lo), at_lo_now, one);
      at_hi_now = add_where<T>(hn::Eq(x, hi), at_hi_now, one);
      return hn::And(hn::Gt(x, lo), hn::Lt(x, hi));
    };
    const auto keep = [&](const T* place, hn::Mask<Tag<T>> chosen) HWY_ATTR {
      sums.add(place);
      next_kept += store_chosen(d, hn::LoadU(d, place), chosen, next_kept);
    };
    if constexpr (has_mask_registers) {
      for (std::size_t index = 0; index < round; ++index) keep(next + index * lanes, count(next + index * lanes));
    } else {
      // With 16 registers, and a table for packing, two short chains of work run faster than one long one.
      hn::Mask<Tag<T>> chosen[ClassCounters<T>::capacity];
      for (std::size_t index = 0; index < round; ++index) chosen[index] = count(next + index * lanes);
      for (std::size_t index = 0; index < round; ++index) keep(next + index * lanes, chosen[index]);
    }
    next += round * lanes;
    in_class.add(in_class_now);
    if constexpr (count_ends) {
      at_lo.add(at_lo_now);
      at_hi.add(at_hi_now);
    }
  }

  sums.add_to(tally);
  tally.zeros += zeros.total();
  in_class.add_to(tally.in_class);
  if constexpr (count_ends) {
    at_lo.add_to(tally.at_lo);
    at_hi.add_to(tally.at_hi);
  }
  for (const T value : values.last(values.size() % lanes)) {
    tally_one(value, centre, tally);
    if (classify_one(value, brackets, tally)) *next_kept++ = value;
  }
  return static_cast<std::size_t>(next_kept - kept);
}

/// Calls `kernel` with the cheapest Moments that serve, as a template argument, and the centre.
template <class Kernel>
HWY_INLINE auto with_moments(const Centre* centre, Kernel kernel) {
  if (centre == nullptr) return kernel.template operator()<Moments::none>(Centre{});
  if (centre->scale == 1 && centre->shift == 0) return kernel.template operator()<Moments::about_zero>(*centre);
  return kernel.template operator()<Moments::centred>(*centre);
}

template <class T>
void survey(std::span<const T> values, const Centre* centre, Tally& tally) {
  with_moments(centre,
               [&]<Moments moments>(const Centre& used) HWY_ATTR { survey_with<moments>(values, used, tally); });
}

template <class T>
std::size_t classify(std::span<const T> values, const Centre* centre, const Brackets<T>& brackets, T* kept,
                     Tally& tally) {
  return with_moments(centre, [&]<Moments moments>(const Centre& used) HWY_ATTR {
    return brackets.count_ends ? classify_with<moments, true>(values, used, brackets, kept, tally)
                               : classify_with<moments, false>(values, used, brackets, kept, tally);
  });
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
