#pragma once

// What nn asks of a device. Memory is contiguous and on the stream's device, and nothing here waits.

#include <span>
#include <spotter/runtime/tensor.hpp>

#include "nn/steps.hpp"

namespace spotter::detail::nn {

class Backend {
 public:
  virtual ~Backend() = default;

  virtual void run(const Operation& operation, std::int64_t rows, std::int64_t columns, const Stream& stream) = 0;

  /// Sums a float32 matrix over its rows, into `result` or onto it.
  virtual void sum_rows(float* result, const TensorView& matrix, bool accumulate) = 0;

  /// TakeRows, into a target of float32 or int32.
  virtual void take_rows(const TensorView& target, const TensorView& source, const std::int64_t* rows,
                         InputScale scale) = 0;

  /// Over all weights at once.
  virtual void step(const Step& step, std::span<const Slot> weights, const double* guard, const Stream& stream) = 0;

  /// Writes `square_parts` sums of squares for each weight.
  virtual void sum_squares(Norms* squares, std::span<const Slot> weights, const Stream& stream) = 0;
};

Backend& backend_of(const Stream& stream);

inline Tensor floats_like(const TensorView& tensor) {
  return Tensor::empty(tensor.shape(), DType::float32, tensor.stream());
}

/// Runs an operation on a grid of one row.
inline void run_each(const Operation& operation, std::int64_t count, const Stream& stream) {
  if (count > 0) backend_of(stream).run(operation, 1, count, stream);
}

/// Calls `run(operation, rows, columns)` with the TakeRows for these dtypes.
template <class Run>
void with_take_rows(const TensorView& target, const TensorView& source, const std::int64_t* rows, InputScale scale,
                    Run run) {
  const std::int64_t count = target.shape()[0];
  const std::int64_t width = target.size() / count;
  visit_dtype(source.dtype(), [&]<class Stored>(Stored) {
    const auto* const from = static_cast<const Stored*>(source.data());
    if (target.dtype() == DType::float32) {
      run(TakeRows<float, Stored>{target.data<float>(), from, rows, width, scale}, count, width);
    } else if constexpr (std::is_integral_v<Stored>) {
      run(TakeRows<std::int32_t, Stored>{target.data<std::int32_t>(), from, rows, width, scale}, count, width);
    }
  });
}

}  // namespace spotter::detail::nn
