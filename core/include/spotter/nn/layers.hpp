#pragma once

#include <spotter/nn/layer.hpp>

namespace spotter::nn {

struct LinearOptions {
  bool bias = true;
};

/// y = x Wᵀ + b, with `W` of shape [outputs, inputs]. Each example is flattened, so images need no reshaping.
class SPOTTER_API Linear final : public Layer {
 public:
  /// `W` starts Gaussian with variance 1 / inputs, and `b` at zero.
  Linear(std::int64_t inputs, std::int64_t outputs, LinearOptions options = {});

  /// Uses existing weights; those of another layer are then tied to it.
  explicit Linear(Weight matrix, std::optional<Weight> bias = std::nullopt);

  [[nodiscard]] std::string type() const override { return "Linear"; }
  void initialize(const Stream& stream, Random& random) override;
  [[nodiscard]] Weights weights() const override;
  TensorView forward(const ForwardPass& pass) override;
  TensorView backward(const BackwardPass& pass) override;

 private:
  std::int64_t inputs_ = 0;
  std::int64_t outputs_ = 0;
  LinearOptions options_;
  std::optional<Weight> matrix_;
  std::optional<Weight> bias_;
};

/// max(x, 0). A NaN stays one, so that it can be traced.
class SPOTTER_API ReLU final : public Layer {
 public:
  [[nodiscard]] std::string type() const override { return "ReLU"; }
  TensorView forward(const ForwardPass& pass) override;
  TensorView backward(const BackwardPass& pass) override;
};

}  // namespace spotter::nn
