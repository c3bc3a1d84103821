#pragma once

// Kernels over views of any layout. Each is queued on the stream of its first argument, whose device is current.

#include <cuda_runtime.h>

#include <spotter/runtime/tensor.hpp>

#include "runtime/units.hpp"

namespace spotter::detail::runtime {

void copy_elements(const TensorView& target, const TensorView& source);

void subtract_elements(const TensorView& result, const TensorView& a, const TensorView& b);
void scale_elements(const TensorView& target, const TensorView& source, double factor);
void count_elements_within(const TensorView& counts, const Units& units);

/// Fails if the module has no code that the current device can run.
cudaError_t find_kernels();

}  // namespace spotter::detail::runtime
