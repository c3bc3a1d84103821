#pragma once

// Copies between a float type and the Real in which it is summed.

#include <cmath>
#include <cstring>

#include "runtime/elements.hpp"

namespace spotter::detail::runtime {

/// To the nearest, and on a tie to the even one.
template <class T>
SPOTTER_HOST_DEVICE T rounded(Real<T> value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value;
  } else {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    const std::uint32_t sign = bits >> 16 & 0x8000U;
    const std::uint32_t magnitude = bits & 0x7fffffffU;
    const auto with_sign = [sign](std::uint32_t rest) { return T{static_cast<std::uint16_t>(sign | rest)}; };
    const auto without = [](int places, std::uint32_t all) {
      return (all + (1U << (places - 1)) - 1 + (all >> places & 1)) >> places;
    };
    if (magnitude > 0x7f800000U) return with_sign(0x7fffU);
    if constexpr (std::is_same_v<T, BFloat16>) {
      return with_sign(without(16, magnitude));
    } else {
      if (std::fabs(value) >= 65520) return with_sign(0x7c00U);
      if (std::fabs(value) >= 0x1p-14F) return with_sign(without(13, magnitude - ((127U - 15U) << 23)));
      return with_sign(static_cast<std::uint32_t>(std::rint(std::fabs(value) * 0x1p24F)));
    }
  }
}

template <class Target, class Source>
SPOTTER_HOST_DEVICE Target scaled(Source element, double factor) {
  return rounded<Target>(to_real(element) * static_cast<Real<Source>>(factor));
}

/// Calls `function(Target{}, Source{})`. Both are float64, or one is float32 and the other that, float16 or bfloat16.
template <class Function>
void visit_scaling(DType target, DType source, Function function) {
  if (target == DType::float64) return function(double{}, double{});
  if (target == DType::float16) return function(Float16{}, float{});
  if (target == DType::bfloat16) return function(BFloat16{}, float{});
  if (source == DType::float16) return function(float{}, Float16{});
  if (source == DType::bfloat16) return function(float{}, BFloat16{});
  function(float{}, float{});
}

}  // namespace spotter::detail::runtime
