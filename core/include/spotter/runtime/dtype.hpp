#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <spotter/runtime/api.hpp>
#include <string_view>
#include <type_traits>

namespace spotter {

/// The type of a tensor's elements. `float8_e4m3` is the variant without infinities (PyTorch's `float8_e4m3fn`).
/// Snapshots store these numbers, so new types go at the end.
enum class DType : std::uint8_t {
  float32,
  float64,
  float16,
  bfloat16,
  float8_e4m3,
  float8_e5m2,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
};

/// The enumerator's name, such as "bfloat16".
SPOTTER_API std::string_view name_of(DType dtype);

/// Bytes in one element.
SPOTTER_API std::size_t size_of(DType dtype);

/// A C++ type that has a DType.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> ||
    (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8);

/// The DType of a C++ type.
template <Element T>
inline constexpr DType dtype_of = [] {
  if (std::floating_point<T>) return sizeof(T) == 4 ? DType::float32 : DType::float64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::int16 : DType::uint16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::int32 : DType::uint32;
  return std::is_signed_v<T> ? DType::int64 : DType::uint64;
}();

}  // namespace spotter
