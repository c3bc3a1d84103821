#pragma once

#include <memory>
#include <spotter/runtime/value.hpp>
#include <spotter/training/serializer.hpp>

namespace spotter {

/// The weighted mean, spread and extrema of a window of scalars, in constant memory.
class SPOTTER_API Summary {
 public:
  Summary();
  /// An independent window with the same values.
  Summary(const Summary& other);
  /// Replaces this window's values by the other's.
  Summary& operator=(const Summary& other);
  ~Summary();

  /// Does not wait for a pending value. Throws ArgumentError for one that is not a single number.
  void add(const Value& value, double weight = 1);

  /// Whether nothing was added since the last clear().
  [[nodiscard]] bool empty() const;
  /// Starts a new window.
  void clear();

  /// The weighted mean. Like the other results, it does not block, and is pending while an added value is. Each is NaN
  /// for an empty window, and for one that holds a NaN.
  [[nodiscard]] Value mean() const;
  /// Of each value times its weight.
  [[nodiscard]] Value sum() const;
  /// Of the population.
  [[nodiscard]] Value std() const;
  /// The smallest value added.
  [[nodiscard]] Value min() const;
  /// The largest value added.
  [[nodiscard]] Value max() const;

  /// Saving blocks. A restored window continues bit for bit.
  void serialize(const Serializer& fields);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
