#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <array>
#include <spotter/runtime.hpp>
#include <utility>

// Only a LibTorch that was built with CUDA has this header.
#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#define SPOTTER_LIBTORCH_HAS_CUDA
#endif

#if defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
#error \
    "This LibTorch has the old C++ ABI, which Spotter cannot link with. Use LibTorch 2.7 or later, or a cxx11-abi build."
#endif

namespace spotter::detail::interop {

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

inline at::Device device_of(const Device& device) {
  return device.is_cpu() ? at::Device{at::kCPU} : at::Device{at::kCUDA, static_cast<at::DeviceIndex>(device.index())};
}

/// Its first line: LibTorch's errors go on with hints and a backtrace.
inline std::string message_of(const std::exception& error) {
  const std::string_view message = error.what();
  return std::string{message.substr(0, message.find('\n'))};
}

/// For a catch block. `action` is what Spotter was doing.
[[noreturn]] inline void rethrow_as_own(const std::string& action, const c10::Error& error) {
  const std::string message = action + ": LibTorch has refused (" + message_of(error) + ").";
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr) throw OutOfMemoryError{message};
  throw ArgumentError{message};
}

/// Whether view() gives a copy of the tensor.
inline bool is_viewed_by_copy(const at::Tensor& tensor) {
  return tensor.layout() != at::kStrided || tensor.is_conj() || tensor.is_neg();
}

}  // namespace spotter::detail::interop

namespace spotter::libtorch {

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
inline TensorView view(const at::Tensor& tensor) try {
  if (!tensor.defined()) throw ArgumentError{"libtorch::view: the tensor is undefined."};
  at::Tensor plain = tensor.detach();
  if (plain.layout() != at::kStrided) plain = plain.to_dense();
  if (plain.is_complex()) plain = at::view_as_real(plain.resolve_conj());
  if (plain.is_neg()) plain = plain.resolve_neg();

  const auto known = std::find_if(detail::interop::scalar_types.begin(), detail::interop::scalar_types.end(),
                                  [&](const auto& entry) { return entry.second == plain.scalar_type(); });
  if (known == detail::interop::scalar_types.end()) {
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
} catch (const c10::Error& error) {
  detail::interop::rethrow_as_own("libtorch::view", error);
}

/// A view as a LibTorch tensor, which keeps it alive. It is a copy only if the view is on another stream than
/// LibTorch's current one. Throws ArgumentError for a negative stride, which LibTorch lacks. Does not block.
inline at::Tensor tensor(const TensorView& view) try {
  const at::Device device = detail::interop::device_of(view.device());
  const TensorView ordered = view.to(current_stream(device));
  Shape strides = ordered.strides();
  for (std::size_t dimension = 0; dimension < strides.rank(); ++dimension) {
    if (strides[dimension] < 0 && ordered.shape()[dimension] > 1 && ordered.size() > 0) {
      throw ArgumentError{"libtorch::tensor: the view has the strides " + to_string(ordered.strides()) +
                          ", but LibTorch has no negative ones. Give it view.clone()."};
    }
    strides[dimension] = std::abs(strides[dimension]);
  }
  const auto known = std::find_if(detail::interop::scalar_types.begin(), detail::interop::scalar_types.end(),
                                  [&](const auto& entry) { return entry.first == view.dtype(); });
  const auto list = [](const Shape& numbers) { return at::IntArrayRef{numbers.begin(), numbers.rank()}; };
  return at::from_blob(
      ordered.data(), list(ordered.shape()), list(strides), [ordered](void*) {},
      at::TensorOptions{known->second}.device(device), device);
} catch (const c10::Error& error) {
  detail::interop::rethrow_as_own("libtorch::tensor", error);
}

/// A DeviceAllocator that takes memory from LibTorch's cache. With a CUDA LibTorch, parameters() and updater() install
/// it unless the program has installed another.
inline std::shared_ptr<void> allocate(std::size_t bytes, const Stream& stream) try {
  const at::Device device = detail::interop::device_of(stream.device());
#ifdef SPOTTER_LIBTORCH_HAS_CUDA
  // LibTorch reuses a block only on the stream that was current when it was taken.
  c10::cuda::OptionalCUDAStreamGuard on_stream;
  if (auto* const native = static_cast<cudaStream_t>(stream.native_handle()); device.is_cuda()) {
    on_stream.reset_stream(native != nullptr ? c10::cuda::getStreamFromExternal(native, device.index())
                                             : c10::cuda::getDefaultCUDAStream(device.index()));
  }
#endif
  const at::Tensor memory = at::empty({static_cast<std::int64_t>(bytes)}, at::TensorOptions{at::kByte}.device(device));
  return {std::make_shared<at::Storage>(memory.storage()), memory.data_ptr()};
} catch (const c10::Error& error) {
  detail::interop::rethrow_as_own("Allocating " + std::to_string(bytes) + " bytes on " + stream.device().name(), error);
}

}  // namespace spotter::libtorch
