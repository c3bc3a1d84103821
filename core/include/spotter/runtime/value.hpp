#pragma once

#include <functional>
#include <memory>
#include <span>
#include <spotter/runtime/tensor.hpp>
#include <string>
#include <vector>

namespace spotter {

/// What one dimension of a Value runs over: named things (`labels`), or positions (`coordinates`).
struct Axis {
  /// The dimension's name in a report, such as "parameter".
  std::string name{};
  /// A name for each index. Empty if it has coordinates.
  std::vector<std::string> labels{};
  /// A number for each index, such as a percentile. Empty if it has labels.
  std::vector<double> coordinates{};

  friend bool operator==(const Axis&, const Axis&) = default;
};

/// One axis for each dimension. They are shared because every row of a table has the same ones.
using Axes = std::vector<std::shared_ptr<const Axis>>;

/// A number or an array that is ready, or still on its way from a GPU. It never changes, is cheap to copy, and may
/// be read from any thread. Only wait(), item() and to_host() block.
class SPOTTER_API Value {
 public:
  /// Fills `result` from the elements of each source. It runs at most once, on the thread that first reads the
  /// result, so it must own what it captures.
  using Formula = std::function<void(std::span<const std::span<const double>> sources, std::span<double> result)>;

  /// A ready scalar.
  Value(double number = 0) : number_{number} {}

  /// What the tensor holds at this point of its stream. It may be changed or freed, in stream order, at once.
  Value(const TensorView& tensor);

  /// A value that is computed from others when it is first read. `dtype` is how a report should store it.
  static Value derive(std::vector<Value> sources, const Shape& shape, DType dtype, Formula formula);

  /// The element at this row-major position, as a scalar.
  [[nodiscard]] Value element(std::int64_t index) const;

  /// The same elements with named dimensions, which a report stores as a table.
  [[nodiscard]] Value with_axes(Axes axes) const;

  /// No dimensions for a single number. It is known before the elements arrive.
  [[nodiscard]] const Shape& shape() const;
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const { return shape().elements(); }

  /// The type that the elements came from. They are always read as doubles, exact for integers up to 2^53.
  [[nodiscard]] DType dtype() const;

  /// Empty unless with_axes() named them.
  [[nodiscard]] const Axes& axes() const;

  /// Whether reading would not wait for a GPU. It depends on timing, so decide nothing about training by it.
  [[nodiscard]] bool ready() const;

  /// Blocks until the value has arrived.
  void wait() const;

  /// The only element. Blocks.
  [[nodiscard]] double item() const;

  /// The elements in row-major order. Blocks.
  [[nodiscard]] std::vector<double> to_host() const;

 private:
  class State;

  [[nodiscard]] std::span<const double> elements() const;

  double number_ = 0;
  std::shared_ptr<State> state_;
  std::shared_ptr<const Axes> axes_;
};

}  // namespace spotter
