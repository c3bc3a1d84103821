#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <array>
#include <spotter/runtime.hpp>
#include <utility>

// Only a LibTorch that was built with CUDA has this header.
#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#include <c10/cuda/CUDAStream.h>
#define SPOTTER_LIBTORCH_HAS_CUDA
#endif

#if defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
#error \
    "This LibTorch has the old C++ ABI, which Spotter cannot link with. Use LibTorch 2.7 or later, or a cxx11-abi build."
#endif

namespace spotter::libtorch {
namespace detail {

inline constexpr std::array<std::pair<DType, at::ScalarType>, 15> scalar_types{{
    {DType::float32, at::kFloat},
    {DType::float64, at::kDouble},
    {DType::float16, at::kHalf},
    {DType::bfloat16, at::kBFloat16},
    {DType::float8_e4m3, at::kFloat8_e4m3fn},
    {DType::float8_e5m2, at::kFloat8_e5m2},
    {DType::int8, at::kChar},
    {DType::int16, at::kShort},
    {DType::int32, at::kInt},
    {DType::int64, at::kLong},
    {DType::uint8, at::kByte},
    {DType::uint16, at::kUInt16},
    {DType::uint32, at::kUInt32},
    {DType::uint64, at::kUInt64},
    {DType::uint8, at::kBool},
}};

}  // namespace detail

/// LibTorch's current stream on a device, in this thread.
inline Stream current_stream(const at::Device& device) {
  if (device.is_cpu()) return {};
#ifdef SPOTTER_LIBTORCH_HAS_CUDA
  if (device.is_cuda()) {
    const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream(device.index());
    return Stream::wrap(Device::cuda(stream.device_index()), stream.stream());
  }
#endif
  throw ArgumentError{"libtorch::view: the tensor is on " + device.str() +
                      ". Spotter reads the CPU, and CUDA if its headers are on the include path. Use tensor.cpu()."};
}

/// The tensor in place, ordered on LibTorch's current stream. It keeps the memory alive, and not the autograd graph.
/// Booleans are uint8, and a complex number is two reals. A sparse tensor gives a dense copy. Does not block.
inline TensorView view(const at::Tensor& tensor) {
  if (!tensor.defined()) throw ArgumentError{"libtorch::view: the tensor is undefined."};
  at::Tensor plain = tensor.detach();
  if (plain.layout() != at::kStrided) plain = plain.to_dense();
  if (plain.is_complex()) plain = at::view_as_real(plain.resolve_conj());
  if (plain.is_neg()) plain = plain.resolve_neg();

  const auto known = std::find_if(detail::scalar_types.begin(), detail::scalar_types.end(),
                                  [&](const auto& entry) { return entry.second == plain.scalar_type(); });
  if (known == detail::scalar_types.end()) {
    throw ArgumentError{std::string{"libtorch::view: Spotter has no dtype for "} + c10::toString(plain.scalar_type()) +
                        ". Convert the tensor first."};
  }
  const Stream stream = current_stream(plain.device());
  const auto list = [](at::IntArrayRef numbers) { return Shape{{numbers.data(), numbers.size()}}; };
  return {plain.const_data_ptr(),
          known->first,
          list(plain.sizes()),
          stream,
          {list(plain.strides()), std::make_shared<const at::Storage>(plain.storage())}};
}

/// A view as a LibTorch tensor, which keeps it alive. It is a copy only if the view is on another stream than
/// LibTorch's current one. Does not block.
inline at::Tensor tensor(const TensorView& view) {
  const at::Device device = view.device().is_cpu()
                                ? at::Device{at::kCPU}
                                : at::Device{at::kCUDA, static_cast<at::DeviceIndex>(view.device().index())};
  const TensorView ordered = view.to(current_stream(device));
  const auto known = std::find_if(detail::scalar_types.begin(), detail::scalar_types.end(),
                                  [&](const auto& entry) { return entry.first == view.dtype(); });
  const auto list = [](const Shape& numbers) { return at::IntArrayRef{numbers.begin(), numbers.rank()}; };
  return at::from_blob(
      ordered.data(), list(ordered.shape()), list(ordered.strides()), [ordered](void*) {},
      at::TensorOptions{known->second}.device(device), device);
}

}  // namespace spotter::libtorch
