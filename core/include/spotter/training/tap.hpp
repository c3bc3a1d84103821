#pragma once

#include <cstdint>
#include <spotter/runtime/tensor.hpp>
#include <string>

namespace spotter {

/// The function that made a layer's output, where it has values at which no gradient passes.
enum class Activation : std::uint8_t { other, relu, tanh, sigmoid };

/// What kind of tensor a tap is.
struct TapOptions {
  /// The tensor is the gradient that flows into the output of this name.
  bool grad = false;
  /// Says whether dead or saturated units can be counted.
  Activation activation = Activation::other;
  /// The dimension that runs over units or channels. A negative one counts from the end.
  int unit_dimension = 1;
  /// What the tensor has been multiplied by. Its statistics are divided by it.
  double loss_scale = 1;
};

/// A layer's output, or its gradient, as a step computed it.
struct Tap {
  /// The layer's label in reports. An output and its gradient have the same.
  std::string name{};
  /// Borrowed from the step, and valid only during the call that it is passed to.
  TensorView tensor{};
  /// Whether it is a gradient, and where its units lie.
  TapOptions options{};
};

}  // namespace spotter
