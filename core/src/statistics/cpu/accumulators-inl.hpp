// Sums and counts that stay in vector registers for the length of a tile.

#if defined(SPOTTER_ACCUMULATORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_ACCUMULATORS_INL
#undef SPOTTER_ACCUMULATORS_INL
#else
#define SPOTTER_ACCUMULATORS_INL
#endif

#include "statistics/cpu/kernels.hpp"
#include "statistics/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

/// Unsigned lanes as wide as T's.
template <class T>
using Bits = hn::Vec<hn::RebindToUnsigned<Tag<T>>>;

template <class T>
HWY_INLINE Bits<T> no_bits() {
  return hn::Zero(hn::RebindToUnsigned<Tag<T>>{});
}

template <class T>
HWY_INLINE std::int64_t total_of(Bits<T> counts) {
  return static_cast<std::int64_t>(hn::GetLane(hn::SumOfLanes(hn::RebindToUnsigned<Tag<T>>{}, counts)));
}

/// `counts + step` in the lanes where `condition` holds.
template <class T>
HWY_INLINE Bits<T> add_where(hn::Mask<Tag<T>> condition, Bits<T> counts, Bits<T> step) {
  const auto chosen = hn::RebindMask(hn::RebindToUnsigned<Tag<T>>{}, condition);
  if constexpr (has_mask_registers) return hn::IfThenElse(chosen, hn::Add(counts, step), counts);
  return hn::Add(counts, hn::IfThenElseZero(chosen, step));
}

/// Counts the lanes of masks.
template <class T>
class Counter {
 public:
  HWY_INLINE Counter() : counts_{no_bits<T>()} {}

  HWY_INLINE void add(hn::Mask<Tag<T>> mask) {
    const hn::RebindToUnsigned<Tag<T>> du;
    if constexpr (has_mask_registers) {
      counts_ = add_where<T>(mask, counts_, hn::Set(du, 1));
    } else {
      counts_ = hn::Sub(counts_, hn::VecFromMask(du, hn::RebindMask(du, mask)));
    }
  }

  [[nodiscard]] HWY_INLINE std::int64_t total() const { return total_of<T>(counts_); }

 private:
  Bits<T> counts_;
};

/// Widens counters of four bits, one for each class, to bytes and then to whole lanes before they can overflow.
template <class T>
class ClassCounters {
 public:
  /// The most that one counter of four bits holds.
  static constexpr std::size_t capacity = 15;

  HWY_INLINE ClassCounters() : even_{no_bits<T>()}, odd_{no_bits<T>()} {
    for (Bits<T>& total : totals_) total = no_bits<T>();
  }

  HWY_INLINE void add(Bits<T> nibbles) {
    const auto low_halves = hn::Set(du, 0x0f0f0f0f);
    even_ = hn::Add(even_, hn::And(nibbles, low_halves));
    odd_ = hn::Add(odd_, hn::And(hn::ShiftRight<4>(nibbles), low_halves));
    if (++rounds_ == 255 / capacity) empty_bytes();
  }

  HWY_INLINE void add_to(Tally::Counts& counts) {
    empty_bytes();
    for (int c = 0; c < classes; ++c) counts[c] += total_of<T>(totals_[c]);
  }

 private:
  static constexpr hn::RebindToUnsigned<Tag<T>> du{};

  HWY_INLINE void empty_bytes() {
    for (int c = 0; c < classes; c += 2) {
      totals_[c] = hn::Add(totals_[c], hn::And(even_, hn::Set(du, 0xff)));
      totals_[c + 1] = hn::Add(totals_[c + 1], hn::And(odd_, hn::Set(du, 0xff)));
      even_ = hn::ShiftRight<8>(even_);
      odd_ = hn::ShiftRight<8>(odd_);
    }
    rounds_ = 0;
  }

  Bits<T> even_, odd_;
  std::size_t rounds_ = 0;
  Bits<T> totals_[classes];
};

HWY_INLINE hn::Vec<Tag<double>> load_doubles(const double* values) { return hn::LoadU(Tag<double>{}, values); }
HWY_INLINE hn::Vec<Tag<double>> load_doubles(const float* values) {
  return hn::PromoteTo(Tag<double>{}, hn::LoadU(hn::Rebind<float, Tag<double>>{}, values));
}

enum class Moments : std::uint8_t {
  none,        ///< Only learns whether every value is finite.
  about_zero,  ///< Saves the subtraction, for data such as weights that lies around zero.
  centred,
};

/// The three sums of a Tally, in double.
template <Moments moments, class T>
class Sums {
 public:
  HWY_INLINE explicit Sums(const Centre& centre)
      : scale_{hn::Set(dd, centre.scale)}, shift_{hn::Set(dd, centre.shift)}, poison_{hn::Zero(d)} {
    for (Part& part : parts_) part = {hn::Zero(dd), hn::Zero(dd), hn::Zero(dd)};
  }

  /// Takes one vector of T from memory, where converting needs no shuffle.
  HWY_INLINE void add(const T* values) {
    if constexpr (moments == Moments::none) {
      poison_ = hn::Or(poison_, hn::Mul(hn::LoadU(d, values), hn::Zero(d)));
    } else {
      for (std::size_t index = 0; index < part_count; ++index)
        add_part(parts_[index], values + index * lanes_of<double>);
    }
  }

  HWY_INLINE void add_to(Tally& tally) const {
    if constexpr (moments == Moments::none) {
      tally.sum += hn::GetLane(hn::SumOfLanes(d, poison_));
    } else {
      for (const Part& part : parts_) {
        tally.sum += hn::GetLane(hn::SumOfLanes(dd, part.sum));
        tally.squares += hn::GetLane(hn::SumOfLanes(dd, part.squares));
        tally.magnitudes += hn::GetLane(hn::SumOfLanes(dd, part.magnitudes));
      }
    }
  }

 private:
  static constexpr Tag<T> d{};
  static constexpr Tag<double> dd{};
  static constexpr std::size_t part_count = lanes_of<T> / lanes_of<double>;
  using Doubles = hn::Vec<Tag<double>>;

  struct Part {
    Doubles sum, squares, magnitudes;
  };

  HWY_INLINE void add_part(Part& part, const T* values) const {
    Doubles x = load_doubles(values);
    if constexpr (moments == Moments::centred) {
      part.magnitudes = hn::MulAdd(hn::Abs(x), scale_, part.magnitudes);
      x = hn::MulSub(x, scale_, shift_);
    } else {
      part.magnitudes = hn::Add(hn::Abs(x), part.magnitudes);
    }
    part.sum = hn::Add(part.sum, x);
    part.squares = hn::MulAdd(x, x, part.squares);
  }

  Doubles scale_, shift_;
  hn::Vec<Tag<T>> poison_;
  Part parts_[part_count];
};

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
