// Compiles the kernels once for each instruction set.

#include "statistics/cpu/kernels.hpp"

// SSSE3 is too rare to be worth compiling for, and vectors whose size is unknown cannot be members of a class.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_TARGET_INCLUDE "statistics/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "statistics/cpu/counts-inl.hpp"
#include "statistics/cpu/filter-inl.hpp"
#include "statistics/cpu/fingerprint-inl.hpp"
#include "statistics/cpu/passes-inl.hpp"
#include "statistics/cpu/select-inl.hpp"

namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

template <class T>
constexpr Kernels<T> table{decode_elements<T>,
                           keep_finite<T>,
                           summarize<T>,
                           filter_values<T>,
                           select<T>,
                           partition<T>,
                           keep_between<T>,
                           count_below<T>,
                           count_window<T>,
                           find_digits<T>,
                           find_bins<T, std::uint16_t>,
                           find_bins<T, std::uint8_t>,
                           keep_digits<T>,
                           count_patterns,
                           hash_elements};

const Kernels<float>* float_kernels() { return &table<float>; }
const Kernels<double>* double_kernels() { return &table<double>; }

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace spotter::detail::statistics::cpu {

HWY_EXPORT(float_kernels);
HWY_EXPORT(double_kernels);

template <>
const Kernels<float>& kernels() {
  return *HWY_DYNAMIC_DISPATCH(float_kernels)();
}

template <>
const Kernels<double>& kernels() {
  return *HWY_DYNAMIC_DISPATCH(double_kernels)();
}

Tally& Tally::operator+=(const Tally& other) {
  sum += other.sum;
  squares += other.squares;
  magnitudes += other.magnitudes;
  cubes += other.cubes;
  fourths += other.fourths;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  nans += other.nans;
  posinfs += other.posinfs;
  neginfs += other.neginfs;
  zeros += other.zeros;
  for (std::size_t index = 0; index < most_brackets; ++index) dropped_below[index] += other.dropped_below[index];
  for (std::size_t index = 0; index < most_ties; ++index) ties[index] += other.ties[index];
  return *this;
}

}  // namespace spotter::detail::statistics::cpu
#endif
