#include <fmt/format.h>

#include <spotter/runtime/allocator.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/tensor.hpp>

#include "runtime/backend.hpp"
#include "runtime/cpu/convert.hpp"
#include "runtime/layout.hpp"
#include "runtime/replaceable.hpp"

namespace spotter {

using namespace detail::runtime;

namespace {

Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  std::int64_t stride = 1;
  for (std::size_t dimension = shape.rank(); dimension-- > 0;) {
    strides[dimension] = stride;
    stride *= shape[dimension];
  }
  return strides;
}

std::string describe(const TensorView& view) {
  return fmt::format("{} {}", name_of(view.dtype()), to_string(view.shape()));
}

/// The addresses of a view's lowest byte and of the one after its highest.
std::pair<std::intptr_t, std::intptr_t> extent_of(const TensorView& view) {
  const auto element = static_cast<std::int64_t>(size_of(view.dtype()));
  auto low = reinterpret_cast<std::intptr_t>(view.data());
  std::intptr_t high = low + element;
  for (std::size_t dimension = 0; dimension < view.shape().rank(); ++dimension) {
    const std::int64_t reach = (view.shape()[dimension] - 1) * view.strides()[dimension] * element;
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

bool may_overlap(const TensorView& a, const TensorView& b) {
  const auto [a_low, a_high] = extent_of(a);
  const auto [b_low, b_high] = extent_of(b);
  return a.device() == b.device() && a_low < b_high && b_low < a_high;
}

void expect_alike(std::string_view operation, const TensorView& a, const TensorView& b) {
  if (a.shape() == b.shape() && a.dtype() == b.dtype()) return;
  throw ArgumentError{fmt::format("{}: the tensors must have one dtype and shape, but are {} and {}.", operation,
                                  describe(a), describe(b))};
}

TensorView contiguous(const TensorView& view) { return view.is_contiguous() ? view : view.clone(); }

/// Queues `work`, which reads `source` on another stream of its device, between the work before and after it on the
/// source's own stream. The source may then be overwritten or freed at once.
template <class Work>
void read_on(const Stream& stream, const TensorView& source, Work work) {
  const bool foreign = source.stream() != stream;
  if (foreign) gpu().order(source.stream(), stream);
  work();
  if (foreign) gpu().order(stream, source.stream());
}

std::shared_ptr<void> allocate(std::size_t bytes, const Stream& stream) {
  const auto supplied = stream.device().is_cpu() ? nullptr : Replaceable<DeviceAllocator>::get();
  if (!supplied) return memory_of(stream.device()).allocate(bytes, stream);
  gpu().expect_no_capture(stream);
  std::shared_ptr<void> memory = (*supplied)(bytes, stream);
  const auto action = [&] { return fmt::format("Allocating {} bytes on {}", bytes, stream.device().name()); };
  if (!memory) throw OutOfMemoryError{action() + ": the allocator given to set_device_allocator() has no room."};
  if (reinterpret_cast<std::uintptr_t>(memory.get()) % allocation_alignment != 0 ||
      !gpu().misplaced(memory.get(), stream.device()).empty()) {
    throw ArgumentError{
        fmt::format("{}: the allocator given to set_device_allocator() must return memory of that GPU, "
                    "aligned to {} bytes.",
                    action(), allocation_alignment)};
  }
  return memory;
}

}  // namespace

DeviceAllocator set_device_allocator(DeviceAllocator allocator) {
  return Replaceable<DeviceAllocator>::replace(std::move(allocator));
}

TensorView::TensorView(const void* data, DType dtype, const Shape& shape, Stream stream, ViewOptions options)
    : TensorView{std::move(options), data, dtype, shape, std::move(stream)} {
  if (size_ == 0) return;
  const std::string_view fault = memory_of(device()).misplaced(data, device());
  if (fault.empty()) return;
  throw ArgumentError{fmt::format("TensorView: {} was declared to be on {}, but its pointer {}", describe(*this),
                                  device().name(), fault)};
}

TensorView::TensorView(ViewOptions options, const void* data, DType dtype, const Shape& shape, Stream stream)
    : data_{const_cast<void*>(data)},
      dtype_{dtype},
      shape_{shape},
      size_{shape.elements()},
      stream_{std::move(stream)},
      keep_alive_{std::move(options.keep_alive)} {
  strides_ = options.strides ? *options.strides : row_major_strides(shape);
  if (strides_.rank() != shape.rank()) {
    throw ArgumentError{fmt::format("TensorView: the shape {} needs one stride for each dimension, but they are {}.",
                                    to_string(shape), to_string(strides_))};
  }
  if (size_ == 0) return;
  if (data == nullptr) throw ArgumentError{fmt::format("TensorView: the pointer to {} is null.", describe(*this))};
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0) {
    throw ArgumentError{
        fmt::format("TensorView: the pointer to {} is not a multiple of {} bytes.", describe(*this), size_of(dtype))};
  }
}

bool TensorView::is_contiguous() const { return Layout::of(*this).contiguous(); }

TensorView TensorView::reshape(const Shape& shape) const {
  if (shape.elements() != size_) {
    throw ArgumentError{fmt::format("reshape: {} has {} elements, but the shape {} needs {}.", describe(*this), size_,
                                    to_string(shape), shape.elements())};
  }
  if (!is_contiguous()) throw ArgumentError{"reshape: the view has gaps or another order. Reshape its clone()."};
  return {{.keep_alive = keep_alive_}, data_, dtype_, shape, stream_};
}

TensorView TensorView::rows(std::int64_t begin, std::int64_t end) const {
  if (shape_.rank() == 0 || begin < 0 || end < begin || end > shape_[0]) {
    throw ArgumentError{fmt::format("rows: {} has no rows [{}, {}).", describe(*this), begin, end)};
  }
  TensorView view = *this;
  view.shape_[0] = end - begin;
  view.size_ = view.shape_.elements();
  if (view.size_ > 0) {
    view.data_ = static_cast<std::byte*>(data_) + begin * strides_[0] * static_cast<std::int64_t>(size_of(dtype_));
  }
  return view;
}

TensorView TensorView::to(const Stream& stream) const {
  if (stream == stream_) return *this;
  Tensor copy = Tensor::empty(shape_, dtype_, stream);
  copy.copy_from(*this);
  return copy;
}

Tensor TensorView::clone() const {
  Tensor copy = Tensor::empty(shape_, dtype_, stream_);
  copy.copy_from(*this);
  return copy;
}

void TensorView::copy_from(const TensorView& source) const {
  expect_alike("copy_from", *this, source);
  if (size_ == 0) return;
  if (may_overlap(*this, source)) {
    copy_from(source.clone());
  } else if (device() == source.device()) {
    read_on(stream_, source, [&] { memory_of(device()).copy(*this, source); });
  } else if (!is_contiguous()) {
    copy_from(source.to(stream_));
  } else if (device().is_cpu()) {
    gpu().read(data_, contiguous(source));
  } else {
    // Between two GPUs too the bytes pass through the host, which needs no peer access.
    gpu().upload(*this, contiguous(source.to(Device::cpu())).data());
  }
}

void TensorView::expect(DType dtype) const {
  if (dtype == dtype_) return;
  throw ArgumentError{
      fmt::format("data: the tensor is {}, not {}. to_host() converts.", describe(*this), name_of(dtype))};
}

void TensorView::read(void* values, DType dtype) const {
  if (dtype == dtype_) {
    TensorView{ViewOptions{}, values, dtype, shape_, {}}.copy_from(*this);
  } else {
    convert(values, dtype, contiguous(to(Device::cpu())).data(), dtype_, size_);
  }
}

Tensor Tensor::empty(const Shape& shape, DType dtype, const Stream& stream) {
  const std::size_t bytes = static_cast<std::size_t>(shape.elements()) * size_of(dtype);
  std::shared_ptr<void> memory = bytes > 0 ? allocate(bytes, stream) : nullptr;
  const void* const data = memory.get();
  return Tensor{TensorView{{.keep_alive = std::move(memory)}, data, dtype, shape, stream}};
}

Tensor Tensor::zeros(const Shape& shape, DType dtype, const Stream& stream) {
  Tensor tensor = empty(shape, dtype, stream);
  if (tensor.size() > 0) memory_of(stream.device()).clear(tensor);
  return tensor;
}

Tensor Tensor::to(const Stream& stream) const { return Tensor{TensorView::to(stream)}; }

Tensor difference(const TensorView& a, const TensorView& b) {
  expect_alike("difference", a, b);
  if (a.device() != b.device()) {
    throw ArgumentError{fmt::format("difference: a is on {} but b is on {}. Move it with b.to(a.device()).",
                                    a.device().name(), b.device().name())};
  }
  const DType dtype = visit_dtype(a.dtype(), [](auto element) { return dtype_of<Real<decltype(element)>>; });
  Tensor result = Tensor::empty(a.shape(), dtype, a.stream());
  if (result.size() > 0) read_on(a.stream(), b, [&] { memory_of(a.device()).subtract(result, a, b); });
  return result;
}

Tensor count_within(const TensorView& tensor, double low, double high, std::size_t dimension) {
  const std::int64_t count = tensor.shape()[dimension];
  Tensor counts = Tensor::zeros({count}, DType::float64, tensor.stream());
  if (tensor.size() == 0) return counts;
  Units units{tensor.data(), tensor.dtype(), count, tensor.strides()[dimension], tensor.size() / count, {}, low, high};
  units.layout.extents[0] = 1;
  for (std::size_t other = tensor.shape().rank(); other-- > 0;) {
    if (other != dimension) units.layout.append(tensor.shape()[other], tensor.strides()[other]);
  }
  memory_of(tensor.device()).count_within(counts, units);
  return counts;
}

}  // namespace spotter
