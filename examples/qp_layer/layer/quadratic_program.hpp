#pragma once

#include <optional>
#include <spotter/nn/layer.hpp>

/// For each example's p, the z that minimises ½ zᵀQz + pᵀz subject to Gz ≤ h and Az = b. Gradients come from the
/// conditions for optimality, as in OptNet (Amos and Kolter, 2017).
class QuadraticProgram final : public spotter::nn::Layer {
 public:
  /// They are given once, for all examples, on any device. Q is positive definite. G and h may be left empty, and so
  /// may A and b. Each becomes a weight: freeze those that should not be learned.
  struct Matrices {
    spotter::Tensor Q{}, G{}, h{}, A{}, b{};
  };

  explicit QuadraticProgram(const Matrices& matrices);

  [[nodiscard]] std::string type() const override { return "QuadraticProgram"; }
  [[nodiscard]] spotter::nn::Weights weights() const override { return weights_; }
  spotter::TensorView forward(const spotter::nn::ForwardPass& pass) override;
  spotter::TensorView backward(const spotter::nn::BackwardPass& pass) override;

 private:
  struct Solved;

  spotter::nn::Weights weights_;
  /// The last training pass.
  std::shared_ptr<const Solved> solved_;
};
