#pragma once

// Layers that apply a function to each value. A NaN stays one, so that it can be traced.

#include <spotter/nn/layer.hpp>

namespace spotter::nn {

/// max(x, 0)
class SPOTTER_API ReLU final : public Layer {
 public:
  [[nodiscard]] std::string type() const override { return "ReLU"; }
  [[nodiscard]] Activation activation() const override { return Activation::relu; }
  TensorView forward(const ForwardPass& pass) override;
  TensorView backward(const BackwardPass& pass) override;
};

/// x where it is positive, and otherwise `slope` times x.
class SPOTTER_API LeakyReLU final : public Layer {
 public:
  /// A slope of 0 makes it a ReLU, but its dead units are then not counted.
  explicit LeakyReLU(double slope = 0.2) : slope_{static_cast<float>(slope)} {}

  [[nodiscard]] std::string type() const override { return "LeakyReLU"; }
  TensorView forward(const ForwardPass& pass) override;
  TensorView backward(const BackwardPass& pass) override;

 private:
  float slope_;
};

/// The hyperbolic tangent of x, from -1 to 1.
class SPOTTER_API Tanh final : public Layer {
 public:
  [[nodiscard]] std::string type() const override { return "Tanh"; }
  [[nodiscard]] Activation activation() const override { return Activation::tanh; }
  TensorView forward(const ForwardPass& pass) override;
  TensorView backward(const BackwardPass& pass) override;
};

/// 1 / (1 + exp(-x))
class SPOTTER_API Sigmoid final : public Layer {
 public:
  [[nodiscard]] std::string type() const override { return "Sigmoid"; }
  [[nodiscard]] Activation activation() const override { return Activation::sigmoid; }
  TensorView forward(const ForwardPass& pass) override;
  TensorView backward(const BackwardPass& pass) override;
};

}  // namespace spotter::nn
