#pragma once

// The C++ type behind each DType, and how to read it as a number, for host and device code alike.

#include <bit>
#include <cstdint>
#include <spotter/runtime/dtype.hpp>
#include <type_traits>

#ifdef __CUDACC__
#define SPOTTER_HOST_DEVICE __host__ __device__
#else
#define SPOTTER_HOST_DEVICE
#endif

namespace spotter::detail::runtime {

struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};
struct Float8E4M3 {
  std::uint8_t bits;
};
struct Float8E5M2 {
  std::uint8_t bits;
};

SPOTTER_HOST_DEVICE inline float float_from_bits(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __uint_as_float(bits);
#else
  return std::bit_cast<float>(bits);
#endif
}

/// An element as a built-in number, exactly.
template <Element T>
SPOTTER_HOST_DEVICE T decode(T element) {
  return element;
}

SPOTTER_HOST_DEVICE inline float decode(BFloat16 element) { return float_from_bits(std::uint32_t{element.bits} << 16); }

SPOTTER_HOST_DEVICE inline float decode(Float16 element) {
  const std::uint32_t magnitude = element.bits & 0x7fffU;
  const std::uint32_t bias = magnitude >= 0x7c00U ? 255 - 31 : 127 - 15;
  const float value =
      magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F : float_from_bits((magnitude << 13) + (bias << 23));
  return element.bits >= 0x8000U ? -value : value;
}

SPOTTER_HOST_DEVICE inline float decode(Float8E5M2 element) {
  return decode(Float16{static_cast<std::uint16_t>(element.bits << 8)});
}

SPOTTER_HOST_DEVICE inline float decode(Float8E4M3 element) {
  const std::uint32_t magnitude = element.bits & 0x7fU;
  if (magnitude == 0x7fU) return float_from_bits(0x7fc00000U);
  const float value = magnitude < 8 ? static_cast<float>(magnitude) * 0x1p-9F
                                    : float_from_bits((magnitude << 20) + ((127U - 7U) << 23));
  return element.bits >= 0x80U ? -value : value;
}

/// The float type that stands for T in arithmetic: float where that holds every value, and otherwise double.
template <class T>
using Real = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float, double>;

template <class T>
SPOTTER_HOST_DEVICE Real<T> to_real(T element) {
  return static_cast<Real<T>>(decode(element));
}

/// `a - b`, rounded once: 64-bit integers are subtracted before they become doubles.
template <class T>
SPOTTER_HOST_DEVICE Real<T> real_difference(T a, T b) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    const auto distance = [](std::uint64_t high, std::uint64_t low) { return static_cast<double>(high - low); };
    return a >= b ? distance(a, b) : -distance(b, a);
  } else {
    return to_real(a) - to_real(b);
  }
}

/// Returns `function(T{})` for the element type T of `dtype`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Function>
SPOTTER_HOST_DEVICE decltype(auto) visit_dtype(DType dtype, Function&& function) {
  // clang-format off
  switch (dtype) {  // NOLINTBEGIN(bugprone-branch-clone): the branches differ by type
    case DType::float32: break;
    case DType::float64: return function(double{});
    case DType::float16: return function(Float16{});
    case DType::bfloat16: return function(BFloat16{});
    case DType::float8_e4m3: return function(Float8E4M3{});
    case DType::float8_e5m2: return function(Float8E5M2{});
    case DType::int8: return function(std::int8_t{});
    case DType::int16: return function(std::int16_t{});
    case DType::int32: return function(std::int32_t{});
    case DType::int64: return function(std::int64_t{});
    case DType::uint8: return function(std::uint8_t{});
    case DType::uint16: return function(std::uint16_t{});
    case DType::uint32: return function(std::uint32_t{});
    case DType::uint64: return function(std::uint64_t{});
  }  // NOLINTEND(bugprone-branch-clone)
  // clang-format on
  return function(float{});
}

}  // namespace spotter::detail::runtime
