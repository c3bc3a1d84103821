#pragma once

// Tensors to and from other libraries, without a copy. Header-only, for the program's own DLPack, from 0.6 on.

#ifndef DLPACK_DLPACK_H_  // LibTorch brings a copy of its own.
#include <dlpack/dlpack.h>
#endif

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <spotter/runtime.hpp>
#include <string>
#include <utility>

namespace spotter {
namespace detail::interop {

/// DLPack's type codes, as numbers because older headers lack the later names.
enum DlCode : std::uint8_t { dl_int, dl_uint, dl_float, dl_bfloat = 4, dl_bool = 6, dl_e4m3fn = 10, dl_e5m2 = 12 };

inline constexpr std::array<std::pair<DType, DlCode>, 15> dl_codes{{
    {DType::float32, dl_float},
    {DType::float64, dl_float},
    {DType::float16, dl_float},
    {DType::bfloat16, dl_bfloat},
    {DType::float8_e4m3, dl_e4m3fn},
    {DType::float8_e5m2, dl_e5m2},
    {DType::int8, dl_int},
    {DType::int16, dl_int},
    {DType::int32, dl_int},
    {DType::int64, dl_int},
    {DType::uint8, dl_uint},
    {DType::uint16, dl_uint},
    {DType::uint32, dl_uint},
    {DType::uint64, dl_uint},
    {DType::uint8, dl_bool},
}};

inline DType dtype_from(DLDataType type) {
  for (const auto& [dtype, code] : dl_codes) {
    if (code == type.code && 8 * size_of(dtype) == type.bits && type.lanes == 1) return dtype;
  }
  throw ArgumentError{"from_dlpack: there is no dtype for the code " + std::to_string(type.code) + " with " +
                      std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) + " lanes."};
}

inline Stream stream_from(DLDevice place, const std::optional<Stream>& given) {
  const bool on_gpu = place.device_type == kDLCUDA || place.device_type == kDLCUDAManaged;
  if (!on_gpu && place.device_type != kDLCPU && place.device_type != kDLCUDAHost) {
    throw ArgumentError{"from_dlpack: the device type " + std::to_string(place.device_type) +
                        " is neither the CPU nor CUDA. Copy the tensor to one of those."};
  }
  // Managed memory belongs to no one GPU, and its id is always 0.
  if (place.device_type == kDLCUDAManaged && given && !given->device().is_cpu()) return *given;
  const Device device = on_gpu ? Device::cuda(place.device_id) : Device::cpu();
  if (!given || given->device() == device) return given.value_or(device);
  throw ArgumentError{"from_dlpack: the tensor is on " + device.name() + " but the stream on " +
                      given->device().name() + ". Give the stream that orders the tensor."};
}

inline TensorView view_from(const DLTensor& tensor, const Stream& stream, std::shared_ptr<const void> owner) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    throw ArgumentError{"from_dlpack: the tensor has no shape."};
  }
  const auto list = [&](const std::int64_t* numbers) { return Shape{{numbers, numbers + tensor.ndim}}; };
  const char* const data = tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  return {data,
          dtype_from(tensor.dtype),
          list(tensor.shape),
          stream,
          {tensor.strides != nullptr ? std::optional{list(tensor.strides)} : std::nullopt, std::move(owner)}};
}

template <class Managed>
class Imported {
 public:
  explicit Imported(Managed* managed) : managed_{managed} {}
  Imported(const Imported&) = delete;
  Imported& operator=(const Imported&) = delete;

  /// The producer knows nothing of our queued reads, so they must end before it has its memory back.
  ~Imported() {
    try {
      stream.synchronize();
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): a failed GPU reads nothing more
    }
    if (managed_->deleter != nullptr) managed_->deleter(managed_);
  }

  Stream stream;

 private:
  Managed* managed_;
};

template <class Managed>
TensorView adopt(Managed* managed, const std::optional<Stream>& stream) {
  if (managed == nullptr) throw ArgumentError{"from_dlpack: the tensor is null."};
  const auto owner = std::make_shared<Imported<Managed>>(managed);
  if constexpr (requires { managed->version; }) {
    if (managed->version.major != 1) {
      throw ArgumentError{"from_dlpack: the tensor is of DLPack " + std::to_string(managed->version.major) +
                          ", not 1."};
    }
  }
  owner->stream = stream_from(managed->dl_tensor.device, stream);
  return view_from(managed->dl_tensor, owner->stream, owner);
}

}  // namespace detail::interop

/// Borrows a tensor. On a GPU, `stream` is the one that orders its contents; by default the device's default stream.
inline TensorView from_dlpack(const DLTensor& tensor, const std::optional<Stream>& stream = {}) {
  return detail::interop::view_from(tensor, detail::interop::stream_from(tensor.device, stream), nullptr);
}

/// Takes ownership, even if it throws. The last copy of the view waits for the stream, and then calls the deleter.
inline TensorView from_dlpack(DLManagedTensor* tensor, const std::optional<Stream>& stream = {}) {
  return detail::interop::adopt(tensor, stream);
}

#if DLPACK_MAJOR_VERSION >= 1
/// The same for the versioned form of DLPack 1.
inline TensorView from_dlpack(DLManagedTensorVersioned* tensor, const std::optional<Stream>& stream = {}) {
  return detail::interop::adopt(tensor, stream);
}
#endif

/// A DLManagedTensor or DLManagedTensorVersioned that holds a copy of the view, and so keeps alive what that does,
/// until its deleter is called. The consumer orders its work after `view.stream()`, and ends it before that call.
template <class Managed = DLManagedTensor>
Managed* to_dlpack(const TensorView& view) {
  struct Exported {
    TensorView view;
    Managed managed{};
  };
  auto* const exported = new Exported{view};
  Managed& managed = exported->managed;
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->manager_ctx); };
  if constexpr (requires { managed.version; }) managed.version = {1, 1};

  DLTensor& tensor = managed.dl_tensor;
  tensor.data = view.size() > 0 ? view.data() : nullptr;
  tensor.device = view.device().is_cpu() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, view.device().index()};
  tensor.ndim = static_cast<int>(view.shape().rank());
  const auto known = std::find_if(detail::interop::dl_codes.begin(), detail::interop::dl_codes.end(),
                                  [&](const auto& entry) { return entry.first == view.dtype(); });
  tensor.dtype = {known->second, static_cast<std::uint8_t>(8 * size_of(view.dtype())), 1};
  tensor.shape = const_cast<std::int64_t*>(exported->view.shape().begin());
  tensor.strides = const_cast<std::int64_t*>(exported->view.strides().begin());
  return &managed;
}

}  // namespace spotter
