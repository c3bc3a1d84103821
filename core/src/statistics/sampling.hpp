#pragma once

// How every device samples a tensor, and what it concludes from the sample.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>

#include "runtime/elements.hpp"

namespace spotter::detail::statistics {

using namespace runtime;

/// One position in each of `count` equal strata of a tensor. They depend on nothing but the arguments, and are
/// scattered so that periodic data is sampled fairly.
class Strata {
 public:
  SPOTTER_HOST_DEVICE Strata(std::int64_t size, std::int64_t count, std::uint32_t seed)
      : width_{static_cast<double>(size) / static_cast<double>(count)}, last_{size - 1}, seed_{seed * 0x68e31da4U} {}

  [[nodiscard]] SPOTTER_HOST_DEVICE std::int64_t position(std::int32_t stratum) const {
    std::uint32_t hash = (static_cast<std::uint32_t>(stratum) + seed_) * 0x9e3779b1U;
    hash = (hash ^ hash >> 15) * 0x85ebca6bU;
    const double within = static_cast<std::int32_t>((hash ^ hash >> 13) >> 1) * 0x1p-31;
    const auto position = static_cast<std::int64_t>((stratum + within) * width_);
    return position < last_ ? position : last_;
  }

 private:
  double width_;
  std::int64_t last_;
  std::uint32_t seed_;
};

/// The CPU's sample: two elements of one cache line from each stratum, since the miss is most of the cost. They are not
/// neighbours, which are alike in a convolution's kernel.
class CpuSample {
 public:
  /// `size` is at least 1, and `count` at least 2.
  CpuSample(std::int64_t size, std::int64_t count, std::uint32_t seed)
      : strata_{size, count / 2, seed}, last_{size - 1}, pairs_{count / 2} {}

  /// The sample's cost grows with its size, and that of the values which are kept falls with its square root.
  static std::int64_t size_for(std::int64_t size, std::span<const double> fractions) {
    double spread = 0.1;
    for (const double fraction : fractions) spread += std::sqrt(fraction * (1 - fraction));
    const double root = std::cbrt(0.55 * spread * static_cast<double>(size));
    return static_cast<std::int64_t>(root * root) + 2;
  }

  [[nodiscard]] std::int64_t size() const { return 2 * pairs_; }

  [[nodiscard]] std::array<std::int64_t, 2> pair(std::int64_t index) const {
    const std::int64_t position = strata_.position(static_cast<std::int32_t>(index));
    return {position, std::min(position ^ 11, last_)};
  }

 private:
  Strata strata_;
  std::int64_t last_, pairs_;
};

/// The ranks in a sorted sample that enclose a fraction of the whole tensor, unless the sample is off by more than
/// `sigmas` standard deviations. They may lie outside the sample.
struct SampleRange {
  std::int64_t first, last;

  static SampleRange around(double fraction, std::int64_t samples, double sigmas) {
    const auto count = static_cast<double>(samples);
    const double centre = fraction * (count - 1);
    const double reach = sigmas * std::sqrt(count * fraction * (1 - fraction)) + 1.5;
    return {static_cast<std::int64_t>(std::floor(centre - reach)),
            static_cast<std::int64_t>(std::ceil(centre + reach))};
  }
};

}  // namespace spotter::detail::statistics
