#pragma once

#include <spotter/nn/random.hpp>
#include <spotter/nn/weight.hpp>
#include <spotter/training/tap.hpp>
#include <string>

namespace spotter::nn {

/// What Layer::forward() is given.
struct ForwardPass {
  /// Contiguous float32 on the model's stream, with one example in each row.
  TensorView input;
  /// False for predictions, which no backward pass follows.
  bool training;
  /// The model's generator, which snapshots save.
  Random& random;
};

/// The tensors are contiguous float32 on the model's stream.
struct BackwardPass {
  /// What the forward pass was given.
  TensorView input;
  /// What the forward pass returned.
  TensorView output;
  /// Of the loss with respect to the output.
  TensorView gradient;
  /// If false, nothing uses what Layer::backward() returns.
  bool needs_input_gradient;
  /// If false, the layer leaves its weights' gradients as they are.
  bool needs_weight_gradients;
};

/// One step of a Sequential model, with a hand-written backward pass. It queues its work on the input's stream and
/// leaves the tensors that it is given unchanged.
class SPOTTER_API Layer {
 public:
  virtual ~Layer() = default;

  /// For messages and outlines, such as "Linear".
  [[nodiscard]] virtual std::string type() const = 0;

  /// Lets ActivationStatistics count its dead or saturated outputs.
  [[nodiscard]] virtual Activation activation() const { return Activation::other; }

  /// Called when the layer is first added to a model, to create its weights on the model's stream.
  virtual void initialize(const Stream& /*stream*/, Random& /*random*/) {}

  /// By short names, such as "W".
  [[nodiscard]] virtual Weights weights() const { return {}; }

  /// Returns float32 on the input's device.
  virtual TensorView forward(const ForwardPass& pass) = 0;

  /// Adds to the weights' gradients and returns that of the input, each as far as the pass needs it.
  virtual TensorView backward(const BackwardPass& pass) = 0;

  /// Names whatever a resume needs besides the weights.
  virtual void serialize(const Serializer& /*fields*/) {}

  /// The start of an error message, such as `Linear "l1"`.
  [[nodiscard]] std::string label() const;

 private:
  friend class Sequential;
  std::string name_;
};

}  // namespace spotter::nn
