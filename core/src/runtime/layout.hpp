#pragma once

#include <cstdint>
#include <spotter/runtime/tensor.hpp>

#include "runtime/elements.hpp"

namespace spotter::detail::runtime {

/// Where the elements of a view lie, with dimensions merged where possible. Plain data, so kernels can take it.
struct Layout {
  /// At least 1.
  int rank = 1;
  /// The innermost dimension comes first. Strides are in elements.
  std::int64_t extents[Shape::max_rank] = {};
  std::int64_t strides[Shape::max_rank] = {1};

  /// Keeps the view's row-major order.
  SPOTTER_API static Layout of(const TensorView& view);

  /// Adds a dimension outside those so far, which must have a first extent of at least 1.
  void append(std::int64_t extent, std::int64_t stride);

  [[nodiscard]] SPOTTER_HOST_DEVICE bool contiguous() const { return rank == 1 && strides[0] == 1; }

  /// The distance, in elements, from the first element to the one at this position.
  [[nodiscard]] SPOTTER_HOST_DEVICE std::int64_t offset(std::int64_t position) const {
    std::int64_t distance = 0;
    for (int dimension = 0; dimension + 1 < rank; ++dimension) {
      distance += position % extents[dimension] * strides[dimension];
      position /= extents[dimension];
    }
    return distance + position * strides[rank - 1];
  }

  friend bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace spotter::detail::runtime
