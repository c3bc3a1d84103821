#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <spotter/runtime/dtype.hpp>
#include <spotter/runtime/shape.hpp>
#include <spotter/runtime/stream.hpp>
#include <vector>

namespace spotter {

class Tensor;

/// The layout of borrowed memory, and what owns it.
struct ViewOptions {
  /// In elements; they may be negative or zero. Row-major if absent.
  std::optional<Shape> strides{};
  /// Held for as long as the view or a copy of it lives.
  std::shared_ptr<const void> keep_alive{};
};

/// Borrowed memory on any device, with the stream that orders its contents: whatever Spotter does with a view is
/// queued on that stream. Like a pointer, a const view does not make the elements const.
class SPOTTER_API TensorView {
 public:
  /// No elements, on the CPU.
  TensorView() = default;

  /// Borrows `data`, which must be aligned to one element and stay valid until the work queued on it is done. Throws
  /// ArgumentError if it does not point to memory of the stream's device.
  TensorView(const void* data, DType dtype, const Shape& shape, Stream stream = {}, ViewOptions options = {});

  /// Borrows a vector as one dimension on the CPU.
  template <Element T>
  explicit TensorView(const std::vector<T>& values)
      : TensorView{values.data(), dtype_of<T>, {static_cast<std::int64_t>(values.size())}} {}
  template <Element T>
  explicit TensorView(std::vector<T>&& values) = delete;

  /// The type of the elements as they are stored.
  [[nodiscard]] DType dtype() const { return dtype_; }
  /// The extent of each dimension. A scalar has none.
  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// For each dimension, the distance between neighbours, in elements.
  [[nodiscard]] const Shape& strides() const { return strides_; }
  /// The stream on which all work on this view is queued.
  [[nodiscard]] const Stream& stream() const { return stream_; }
  /// Where the memory is.
  [[nodiscard]] const Device& device() const { return stream_.device(); }

  /// The number of elements.
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// What a contiguous copy would take.
  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }

  /// Whether the elements lie in row-major order without gaps.
  [[nodiscard]] bool is_contiguous() const;

  /// The first element, in the device's own memory.
  [[nodiscard]] void* data() const { return data_; }
  /// The same as a typed pointer. Throws ArgumentError if T is not the view's dtype.
  template <Element T>
  [[nodiscard]] T* data() const {
    expect(dtype_of<T>);
    return static_cast<T*>(data_);
  }

  /// The same contiguous elements under another shape.
  [[nodiscard]] TensorView reshape(const Shape& shape) const;

  /// The rows [begin, end) of the first dimension, without a copy.
  [[nodiscard]] TensorView rows(std::int64_t begin, std::int64_t end) const;

  /// This view if it is on `stream` already, and otherwise a copy there. Blocks only when it leaves a GPU.
  [[nodiscard]] TensorView to(const Stream& stream) const;

  /// A contiguous copy on the same stream. Does not block.
  [[nodiscard]] Tensor clone() const;

  /// Overwrites the elements with those of `source`, which has the same shape and dtype and may be on any device.
  /// Blocks only when the data leaves a GPU. A source on the CPU may be changed as soon as this returns.
  void copy_from(const TensorView& source) const;

  /// The elements in row-major order, converted to T, from any device. Blocks. Throws ArgumentError if T is an
  /// integer type that cannot hold one of them.
  template <Element T = double>
  [[nodiscard]] std::vector<T> to_host() const {
    std::vector<T> values(static_cast<std::size_t>(size_));
    read(values.data(), dtype_of<T>);
    return values;
  }

 private:
  friend class Tensor;

  /// For memory whose place is known.
  TensorView(ViewOptions options, const void* data, DType dtype, const Shape& shape, Stream stream);

  void expect(DType dtype) const;
  void read(void* values, DType dtype) const;

  void* data_ = nullptr;
  DType dtype_ = DType::float32;
  Shape shape_{0};
  Shape strides_{1};
  std::int64_t size_ = 0;
  Stream stream_;
  std::shared_ptr<const void> keep_alive_;
};

/// Contiguous memory that Spotter owns. Copies of a Tensor, and views of it, share the memory and keep it alive.
/// GPU memory comes from a pool and returns to it in stream order, so making and dropping tensors does not block.
class SPOTTER_API Tensor : public TensorView {
 public:
  Tensor() = default;

  /// Uninitialised elements. Throws OutOfMemoryError if they do not fit.
  static Tensor empty(const Shape& shape, DType dtype = DType::float32, const Stream& stream = {});

  /// As empty(), with every element zero. Does not block.
  static Tensor zeros(const Shape& shape, DType dtype = DType::float32, const Stream& stream = {});

  /// A copy of `values`, in row-major order.
  template <Element T>
  static Tensor from(const std::vector<T>& values, const Shape& shape, const Stream& stream = {}) {
    const TensorView source = TensorView{values}.reshape(shape);
    Tensor tensor = empty(shape, dtype_of<T>, stream);
    tensor.copy_from(source);
    return tensor;
  }

  /// This tensor if it is on `stream` already, and otherwise a copy there. Blocks only when it leaves a GPU.
  [[nodiscard]] Tensor to(const Stream& stream) const;

 private:
  explicit Tensor(TensorView owning) : TensorView{std::move(owning)} {}
};

/// `a - b` for two tensors of one shape, dtype and device, on the stream of `a`. The result is float64 for float64
/// and for integers of 32 bits or more, and float32 otherwise. Does not block.
SPOTTER_API Tensor difference(const TensorView& a, const TensorView& b);

/// For each index along `dimension`, how many elements lie from `low` to `high`: float64 on the tensor's stream. Does
/// not block.
SPOTTER_API Tensor count_within(const TensorView& tensor, double low, double high, std::size_t dimension);

}  // namespace spotter
