#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/value.hpp>

#include "runtime/backend.hpp"
#include "runtime/cpu/convert.hpp"

namespace spotter {

using namespace detail::runtime;

/// The elements, or until they are first read, the download or the formula that they will come from.
class Value::State {
 public:
  explicit State(const TensorView& tensor) : shape{tensor.shape()}, dtype{tensor.dtype()} {
    if (tensor.device().is_cpu() || tensor.size() == 0) {
      elements_ = tensor.to_host();
      resolved_ = true;
    } else {
      download_ = gpu().download(tensor.is_contiguous() ? tensor : tensor.clone());
    }
  }

  State(std::vector<Value> sources, const Shape& result_shape, DType result_dtype, Formula formula)
      : shape{result_shape}, dtype{result_dtype}, sources_{std::move(sources)}, formula_{std::move(formula)} {}

  bool ready() {
    if (resolved_.load(std::memory_order_acquire)) return true;
    // Whoever holds the lock may be waiting for the GPU.
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock) return false;
    return download_ ? download_->ready() : std::all_of(sources_.begin(), sources_.end(), std::mem_fn(&Value::ready));
  }

  std::span<const double> elements() {
    if (!resolved_.load(std::memory_order_acquire)) {
      const std::lock_guard lock{mutex_};
      if (failure_) std::rethrow_exception(failure_);
      try {
        if (!resolved_.load(std::memory_order_relaxed)) resolve();
      } catch (...) {
        failure_ = std::current_exception();
        throw;
      }
    }
    return elements_;
  }

  const Shape shape;
  const DType dtype;

 private:
  void resolve() {
    elements_.resize(static_cast<std::size_t>(shape.elements()));
    if (download_) {
      convert(elements_.data(), DType::float64, download_->wait(), dtype, shape.elements());
    } else {
      std::vector<std::span<const double>> inputs;
      inputs.reserve(sources_.size());
      for (const Value& source : sources_) inputs.push_back(source.elements());
      formula_(inputs, elements_);
    }
    download_.reset();
    sources_ = std::vector<Value>{};
    formula_ = nullptr;
    resolved_.store(true, std::memory_order_release);
  }

  std::mutex mutex_;
  std::atomic<bool> resolved_ = false;
  std::exception_ptr failure_;
  std::unique_ptr<Download> download_;
  std::vector<Value> sources_;
  Formula formula_;
  std::vector<double> elements_;
};

Value::Value(const TensorView& tensor) : state_{std::make_shared<State>(tensor)} {}

Value Value::derive(std::vector<Value> sources, const Shape& shape, DType dtype, Formula formula) {
  if (!formula) throw ArgumentError{"Value::derive: the formula is empty."};
  static_cast<void>(shape.elements());  // Refuses a bad shape here, and not on the thread that reads the value.
  Value value;
  value.state_ = std::make_shared<State>(std::move(sources), shape, dtype, std::move(formula));
  return value;
}

Value Value::element(std::int64_t index) const {
  if (index < 0 || index >= size()) {
    throw ArgumentError{fmt::format("element: a value of shape {} has no element {}.", to_string(shape()), index)};
  }
  return derive({*this}, {}, dtype(), [index](auto sources, auto result) { result[0] = sources[0][index]; });
}

Value Value::with_axes(Axes axes) const {
  if (axes.size() != shape().rank() || std::count(axes.begin(), axes.end(), nullptr) > 0) {
    throw ArgumentError{fmt::format("with_axes: the shape {} needs one axis for each dimension.", to_string(shape()))};
  }
  for (std::size_t dimension = 0; dimension < axes.size(); ++dimension) {
    const Axis& axis = *axes[dimension];
    const std::size_t labels = axis.labels.size();
    const std::size_t coordinates = axis.coordinates.size();
    if ((labels > 0 && coordinates > 0) || static_cast<std::int64_t>(labels + coordinates) != shape()[dimension]) {
      throw ArgumentError{fmt::format("with_axes: axis {:?} needs {} labels or {} coordinates, but has {} and {}.",
                                      axis.name, shape()[dimension], shape()[dimension], labels, coordinates)};
    }
  }
  Value value = *this;
  value.axes_ = std::make_shared<const Axes>(std::move(axes));
  return value;
}

const Shape& Value::shape() const {
  static constexpr Shape scalar;
  return state_ ? state_->shape : scalar;
}

DType Value::dtype() const { return state_ ? state_->dtype : DType::float64; }

const Axes& Value::axes() const {
  static const Axes none;
  return axes_ ? *axes_ : none;
}

bool Value::ready() const { return !state_ || state_->ready(); }

void Value::wait() const { static_cast<void>(elements()); }

double Value::item() const {
  if (state_ && size() != 1) {
    throw ArgumentError{
        fmt::format("item: the value has shape {}, not one element. Use to_host().", to_string(shape()))};
  }
  return elements()[0];
}

std::vector<double> Value::to_host() const {
  const std::span<const double> values = elements();
  return {values.begin(), values.end()};
}

std::span<const double> Value::elements() const { return state_ ? state_->elements() : std::span{&number_, 1}; }

}  // namespace spotter
