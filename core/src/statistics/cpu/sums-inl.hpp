// Sums and counts that stay in vector registers for the length of a tile.

#if defined(SPOTTER_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_SUMS_INL
#undef SPOTTER_SUMS_INL
#else
#define SPOTTER_SUMS_INL
#endif

#include <cmath>
#include <numeric>

#include "statistics/cpu/kernels.hpp"
#include "statistics/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

/// Counts in each lane how often a mask was set.
template <class T>
class Counter {
 public:
  using Unsigned = hn::RebindToUnsigned<Tag<T>>;

  HWY_INLINE Counter() : counts_{hn::Zero(du)} {}

  HWY_INLINE void add(hn::Mask<Tag<T>> mask) {
    if constexpr (has_mask_registers) {
      counts_ = hn::IfThenElse(hn::RebindMask(du, mask), hn::Add(counts_, hn::Set(du, 1)), counts_);
    } else {
      counts_ = hn::Sub(counts_, hn::VecFromMask(du, hn::RebindMask(du, mask)));
    }
  }

  [[nodiscard]] HWY_INLINE hn::Vec<Unsigned> lanes() const { return counts_; }

  [[nodiscard]] HWY_INLINE std::int64_t total() const {
    if constexpr (sizeof(T) == 1) {
      return static_cast<std::int64_t>(hn::GetLane(hn::SumOfLanes(Tag<std::uint64_t>{}, hn::SumsOf8(counts_))));
    } else {
      // Lane by lane, since the total need not fit one.
      hwy::MakeUnsigned<T> counts[lanes_of<T>];
      hn::StoreU(counts_, du, counts);
      return static_cast<std::int64_t>(std::accumulate(counts, counts + lanes_of<T>, std::uint64_t{0}));
    }
  }

 private:
  static constexpr Unsigned du{};
  hn::Vec<Unsigned> counts_;
};

HWY_INLINE hn::Vec<Tag<double>> load_doubles(const double* values) { return hn::LoadU(Tag<double>{}, values); }
HWY_INLINE hn::Vec<Tag<double>> load_doubles(const float* values) {
  return hn::PromoteTo(Tag<double>{}, hn::LoadU(hn::Rebind<float, Tag<double>>{}, values));
}

enum class Moments : std::uint8_t {
  none,        ///< Only learns whether every value is finite.
  about_zero,  ///< Saves the subtraction, for data such as weights that lies around zero.
  centred,
  higher_about_zero,  ///< These two go on to the fourth power.
  higher_centred,
};

/// The sums of a Tally, in double.
template <Moments moments, class T>
class Sums {
 public:
  HWY_INLINE explicit Sums(const Centre& centre)
      : scale_{hn::Set(dd, centre.scale)}, shift_{hn::Set(dd, centre.shift)}, poison_{hn::Zero(d)} {
    for (Part& part : parts_) part = {hn::Zero(dd), hn::Zero(dd), hn::Zero(dd), hn::Zero(dd), hn::Zero(dd)};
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
        if constexpr (is_higher) {
          tally.cubes += hn::GetLane(hn::SumOfLanes(dd, part.cubes));
          tally.fourths += hn::GetLane(hn::SumOfLanes(dd, part.fourths));
        }
      }
    }
  }

 private:
  static constexpr Tag<T> d{};
  static constexpr Tag<double> dd{};
  static constexpr std::size_t part_count = lanes_of<T> / lanes_of<double>;
  static constexpr bool is_higher = moments >= Moments::higher_about_zero;
  using Doubles = hn::Vec<Tag<double>>;

  struct Part {
    Doubles sum, squares, magnitudes, cubes, fourths;
  };

  HWY_INLINE void add_part(Part& part, const T* values) const {
    Doubles x = load_doubles(values);
    // Even with a scale of 1 this beats an addition, on processors that add and convert on the same units.
    part.magnitudes = hn::MulAdd(hn::Abs(x), scale_, part.magnitudes);
    if constexpr (moments == Moments::centred || moments == Moments::higher_centred) x = hn::MulSub(x, scale_, shift_);
    part.sum = hn::Add(part.sum, x);
    part.squares = hn::MulAdd(x, x, part.squares);
    if constexpr (is_higher) {
      const Doubles square = hn::Mul(x, x);
      part.cubes = hn::MulAdd(square, x, part.cubes);
      part.fourths = hn::MulAdd(square, square, part.fourths);
    }
  }

  Doubles scale_, shift_;
  hn::Vec<Tag<T>> poison_;
  Part parts_[part_count];
};

/// The moments of a value that is left over after the whole vectors.
HWY_INLINE void add_moments(double value, const Centre& centre, Tally& tally) {
  const double deviation = value * centre.scale - centre.shift;
  tally.sum += deviation;
  tally.squares += deviation * deviation;
  tally.magnitudes += std::abs(value) * centre.scale;
  if (!centre.higher) return;
  tally.cubes += deviation * deviation * deviation;
  tally.fourths += deviation * deviation * deviation * deviation;
}

/// Calls `kernel` with the cheapest Moments that serve, as a template argument, and the centre.
template <class Kernel>
HWY_INLINE auto with_moments(const Centre* centre, Kernel kernel) {
  if (centre == nullptr) return kernel.template operator()<Moments::none>(Centre{});
  const bool is_plain = centre->scale == 1 && centre->shift == 0;
  if (centre->higher && is_plain) return kernel.template operator()<Moments::higher_about_zero>(*centre);
  if (centre->higher) return kernel.template operator()<Moments::higher_centred>(*centre);
  if (is_plain) return kernel.template operator()<Moments::about_zero>(*centre);
  return kernel.template operator()<Moments::centred>(*centre);
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
