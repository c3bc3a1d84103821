#include <algorithm>

#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/elementwise.hpp"
#include "runtime/difference.hpp"
#include "runtime/scaling.hpp"

namespace spotter::detail::runtime {
namespace {

struct Operand {
  void* data;
  Layout layout;

  explicit Operand(const TensorView& view) : data{view.data()}, layout{Layout::of(view)} {}

  template <class T>
  __device__ T& at(std::int64_t position) const {
    return static_cast<T*>(data)[layout.offset(position)];
  }
};

Grid grid_for(std::int64_t size) {
  constexpr int threads = 256;
  constexpr std::int64_t most_blocks = 4096;
  return {static_cast<unsigned>(std::min((size + threads - 1) / threads, most_blocks)), threads};
}

template <class Body>
__device__ void for_each_position(std::int64_t size, Body body) {
  const std::int64_t step = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < size; i += step) body(i);
}

template <class Word>
__global__ void copy_kernel(const __grid_constant__ Operand target, const __grid_constant__ Operand source,
                            std::int64_t size) {
  for_each_position(size, [&](std::int64_t i) { target.at<Word>(i) = source.at<Word>(i); });
}

template <class T>
__global__ void subtract_kernel(Real<T>* result, const __grid_constant__ Operand a, const __grid_constant__ Operand b,
                                std::int64_t size) {
  for_each_position(size, [&](std::int64_t i) { result[i] = stored_difference(a.at<T>(i), b.at<T>(i)); });
}

template <class To, class From>
__global__ void scale_kernel(const __grid_constant__ Operand target, const __grid_constant__ Operand source,
                             double factor, std::int64_t size) {
  for_each_position(size, [&](std::int64_t i) { target.at<To>(i) = scaled<To>(source.at<From>(i), factor); });
}

/// The elements of one unit that a thread counts.
constexpr std::int64_t stretch = 64;

template <class T>
__global__ void count_kernel(double* counts, const __grid_constant__ Units units, std::int64_t stretches) {
  for_each_position(stretches, [&](std::int64_t i) {
    const std::int64_t unit = i % units.count;
    const std::int64_t start = i / units.count * stretch;
    double count = 0;
    for (std::int64_t position = start; position < min(start + stretch, units.size); ++position) {
      count += units.within<T>(unit, units.layout.offset(position));
    }
    // Whole numbers add exactly, in any order.
    if (count > 0) atomicAdd(&counts[unit], count);
  });
}

}  // namespace

void copy_elements(const TensorView& target, const TensorView& source) {
  const std::size_t width = size_of(source.dtype());
  const auto kernel = width == 1   ? copy_kernel<std::uint8_t>
                      : width == 2 ? copy_kernel<std::uint16_t>
                      : width == 4 ? copy_kernel<std::uint32_t>
                                   : copy_kernel<std::uint64_t>;
  launch(kernel, grid_for(source.size()), target.stream(), Operand{target}, Operand{source}, source.size());
}

void subtract_elements(const TensorView& result, const TensorView& a, const TensorView& b) {
  visit_dtype(a.dtype(), [&]<class T>(T) {
    launch(subtract_kernel<T>, grid_for(a.size()), result.stream(), result.data<Real<T>>(), Operand{a}, Operand{b},
           a.size());
  });
}

void scale_elements(const TensorView& target, const TensorView& source, double factor) {
  visit_scaling(target.dtype(), source.dtype(), [&]<class To, class From>(To, From) {
    launch(scale_kernel<To, From>, grid_for(source.size()), target.stream(), Operand{target}, Operand{source}, factor,
           source.size());
  });
}

void count_elements_within(const TensorView& counts, const Units& units) {
  const std::int64_t stretches = (units.size + stretch - 1) / stretch * units.count;
  visit_dtype(units.dtype, [&]<class T>(T) {
    launch(count_kernel<T>, grid_for(stretches), counts.stream(), counts.data<double>(), units, stretches);
  });
}

cudaError_t find_kernels() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, copy_kernel<std::uint8_t>);
}

}  // namespace spotter::detail::runtime
