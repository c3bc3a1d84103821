#pragma once

#include "runtime/layout.hpp"

namespace spotter::detail::runtime {

/// A tensor as slices along one dimension, and the range that count_within() looks for in each.
struct Units {
  const void* data;
  DType dtype;
  std::int64_t count, stride;
  /// Of one slice.
  std::int64_t size;
  Layout layout;
  double low, high;

  /// The slice's element at `offset`, as 1 or 0.
  template <class T>
  [[nodiscard]] SPOTTER_HOST_DEVICE double within(std::int64_t unit, std::int64_t offset) const {
    const double value = to_real(static_cast<const T*>(data)[unit * stride + offset]);
    return value >= low && value <= high ? 1 : 0;
  }
};

}  // namespace spotter::detail::runtime
