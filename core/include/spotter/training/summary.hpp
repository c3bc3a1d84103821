#pragma once

#include <memory>
#include <spotter/runtime/value.hpp>
#include <spotter/training/serializer.hpp>

namespace spotter {

/// The weighted mean, spread and extrema of a window of scalars, in constant memory.
class SPOTTER_API Summary {
 public:
  Summary();
  Summary(const Summary& other);
  Summary& operator=(const Summary& other);
  ~Summary();

  /// Does not wait for a pending value. Throws ArgumentError for one that is not a single number.
  void add(const Value& value, double weight = 1);

  [[nodiscard]] bool empty() const;
  void clear();

  /// These do not block: they are pending while an added value is. Each is NaN for an empty window, and
  /// for one that holds a NaN.
  [[nodiscard]] Value mean() const;
  /// Of each value times its weight.
  [[nodiscard]] Value sum() const;
  /// Of the population.
  [[nodiscard]] Value std() const;
  [[nodiscard]] Value min() const;
  [[nodiscard]] Value max() const;

  /// Saving blocks. A restored window continues bit for bit.
  void serialize(const Serializer& fields);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
