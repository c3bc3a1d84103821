#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/value.hpp>
#include <unordered_set>

#include "runtime/backend.hpp"
#include "runtime/cpu/convert.hpp"

namespace spotter {

using namespace detail::runtime;

/// The elements, or until they are first read, the download or the formula that they will come from. Nothing here
/// recurses into the sources, since a running sum is a chain as long as the run.
class Value::State {
 public:
  explicit State(const TensorView& tensor) : shape{tensor.shape()}, dtype{tensor.dtype()} {
    if (tensor.device().is_cpu() || tensor.size() == 0) {
      elements_ = tensor.to_host();
      settled_ = true;
    } else {
      download_ = gpu().download(tensor.is_contiguous() ? tensor : tensor.clone());
    }
  }

  State(std::vector<Value> sources, const Shape& result_shape, DType result_dtype, Formula formula)
      : shape{result_shape}, dtype{result_dtype}, sources_{std::move(sources)}, formula_{std::move(formula)} {}

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  /// The outermost destructor on a thread drops what the inner ones hand to it.
  ~State() {
    if (!formula_) return;
    thread_local std::vector<std::pair<std::vector<Value>, Formula>>* outermost = nullptr;
    std::vector<std::pair<std::vector<Value>, Formula>> to_drop;
    if (outermost == nullptr) outermost = &to_drop;
    outermost->emplace_back(std::move(sources_), std::move(formula_));
    if (outermost != &to_drop) return;
    while (!to_drop.empty()) {
      const auto dropped = std::move(to_drop.back());
      to_drop.pop_back();
    }
    outermost = nullptr;
  }

  static bool ready(const std::shared_ptr<State>& root) {
    if (root->settled()) return true;
    std::unordered_set<std::shared_ptr<State>> seen;
    for (Stack stack{root}; !stack.empty();) {
      const std::shared_ptr<State> state = std::move(stack.back());
      stack.pop_back();
      if (state->settled() || !seen.insert(state).second) continue;
      // Whoever holds the lock may be waiting for the GPU.
      const std::unique_lock lock{state->mutex_, std::try_to_lock};
      if (!lock || (state->download_ && !state->download_->ready())) return false;
      state->push_unsettled_sources(stack);
    }
    return true;
  }

  static std::span<const double> elements(const std::shared_ptr<State>& root) {
    for (Stack stack = root->settled() ? Stack{} : Stack{root}; !stack.empty();) {
      const std::shared_ptr<State> state = stack.back();
      const std::lock_guard lock{state->mutex_};
      if (state->push_unsettled_sources(stack)) continue;
      if (!state->settled()) state->settle();
      stack.pop_back();
    }
    if (root->failure_) std::rethrow_exception(root->failure_);
    return root->elements_;
  }

  const Shape shape;
  const DType dtype;

 private:
  using Stack = std::vector<std::shared_ptr<State>>;

  /// Whether it has its elements or its failure, which then never change.
  [[nodiscard]] bool settled() const { return settled_.load(std::memory_order_acquire); }

  /// The first goes on top. Returns whether there were any.
  bool push_unsettled_sources(Stack& stack) const {
    const std::size_t before = stack.size();
    for (const Value& source : sources_) {
      if (source.state_ && !source.state_->settled()) stack.push_back(source.state_);
    }
    std::reverse(stack.begin() + static_cast<std::ptrdiff_t>(before), stack.end());
    return stack.size() > before;
  }

  /// Its sources have settled.
  void settle() {
    try {
      elements_.resize(static_cast<std::size_t>(shape.elements()));
      if (download_) {
        convert(elements_.data(), DType::float64, download_->wait(), dtype, shape.elements());
      } else {
        std::vector<std::span<const double>> inputs;
        inputs.reserve(sources_.size());
        for (const Value& source : sources_) inputs.push_back(source.elements());
        formula_(inputs, elements_);
      }
    } catch (...) {
      failure_ = std::current_exception();
    }
    download_.reset();
    sources_ = std::vector<Value>{};
    formula_ = nullptr;
    settled_.store(true, std::memory_order_release);
  }

  std::mutex mutex_;
  std::atomic<bool> settled_ = false;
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

bool Value::ready() const { return !state_ || State::ready(state_); }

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

std::span<const double> Value::elements() const { return state_ ? State::elements(state_) : std::span{&number_, 1}; }

}  // namespace spotter
