#pragma once

// Matrix products. OpenBLAS and cuBLAS are each behind a plug-in, so only a program that multiplies loads them.

#include <spotter/runtime/stream.hpp>

namespace spotter::detail::nn {

/// result[rows, columns] = a b, or += if `accumulate`. Matrices are row-major, and no extent is zero.
struct Product {
  struct Factor {
    const float* values;
    bool transposed;
  };

  float* result;
  Factor a, b;
  int rows, columns, depth;
  bool accumulate;

  [[nodiscard]] int a_stride() const { return a.transposed ? rows : depth; }
  [[nodiscard]] int b_stride() const { return b.transposed ? depth : columns; }
};

/// On the stream's device. Throws DeviceError if its BLAS cannot be loaded.
void multiply(const Product& product, const Stream& stream);

/// What each of the two plug-ins defines.
extern "C" SPOTTER_API void spotter_multiply(const Product& product, const Stream& stream);

}  // namespace spotter::detail::nn
