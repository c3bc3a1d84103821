#pragma once

// How far apart two stored tensors are. It reads them a block at a time.

#include "inputs.hpp"

namespace spotter::cli {

/// NaN equals NaN, and -0 equals 0. A NaN or Inf that the other lacks makes `largest` and `relative` infinite.
struct Distance {
  /// max |a - b|, and the L2 norm of a - b over that of a.
  double largest = 0, relative = 0;
  /// Over the elements that are finite in both. NaN if only one tensor is all zeros there.
  double cosine = 1;
  std::int64_t size = 0, unequal = 0;

  [[nodiscard]] double equal_share() const {
    return size > 0 ? static_cast<double>(size - unequal) / static_cast<double>(size) : 1;
  }
};

/// Of one type and size, and equal bit for bit. The type may be one that Spotter cannot read.
bool is_identical(const CheckpointTensor& a, const CheckpointTensor& b);

/// For two tensors of one shape, and of any two dtypes.
Distance distance(const CheckpointTensor& a, const CheckpointTensor& b);

}  // namespace spotter::cli
