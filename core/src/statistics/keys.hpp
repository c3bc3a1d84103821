#pragma once

// Floats as unsigned integers in the same order, for selection by radix on every device.

#include <cstdint>
#include <cstring>

#include "runtime/elements.hpp"

namespace spotter::detail::statistics {

using namespace runtime;

template <class T>
using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

template <class T>
inline constexpr int key_bits = 8 * sizeof(T);

/// -0 comes just before +0.
template <class T>
SPOTTER_HOST_DEVICE Key<T> key_of(T value) {
  Key<T> bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  const auto negative = static_cast<Key<T>>(static_cast<std::make_signed_t<Key<T>>>(bits) >> (key_bits<T> - 1));
  return bits ^ (negative | Key<T>{1} << (key_bits<T> - 1));
}

template <class T>
SPOTTER_HOST_DEVICE T value_of(Key<T> key) {
  constexpr Key<T> sign = Key<T>{1} << (key_bits<T> - 1);
  const Key<T> bits = (key & sign) != 0 ? key ^ sign : ~key;
  T value = 0;
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}

/// Whether a dtype's Real is double.
SPOTTER_HOST_DEVICE inline bool is_wide(DType dtype) {
  return visit_dtype(dtype, [](auto element) { return sizeof(Real<decltype(element)>) == sizeof(double); });
}

}  // namespace spotter::detail::statistics
