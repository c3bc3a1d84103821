#pragma once

#include <spotter/nn/layer.hpp>

namespace spotter::nn {

/// Which weights a Linear creates.
struct LinearOptions {
  /// If false, the layer has no `b`.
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

/// In training, sets each value to zero with probability `ratio` and scales the others so that the mean stays.
class SPOTTER_API Dropout final : public Layer {
 public:
  /// Throws ArgumentError unless the ratio is at least 0 and below 1.
  explicit Dropout(double ratio = 0.5);

  [[nodiscard]] std::string type() const override { return "Dropout"; }
  TensorView forward(const ForwardPass& pass) override;
  TensorView backward(const BackwardPass& pass) override;

 private:
  [[nodiscard]] Tensor drop(const TensorView& values) const;

  float ratio_;
  /// Of the last training pass.
  Tensor draws_;
};

/// Gives each feature the mean 0 and the deviation 1 that it has in `examples`; a constant one becomes 0. The numbers
/// are the frozen weights `mean` and `scale`, so a saved model takes raw features.
class SPOTTER_API Standardize final : public Layer {
 public:
  /// From inputs with an example in each row, on any device. Blocks.
  explicit Standardize(const TensorView& examples);

  [[nodiscard]] std::string type() const override { return "Standardize"; }
  [[nodiscard]] Weights weights() const override { return weights_; }
  TensorView forward(const ForwardPass& pass) override;
  TensorView backward(const BackwardPass& pass) override;

 private:
  [[nodiscard]] Tensor rescale(const TensorView& values, bool centre) const;

  Weights weights_;
};

}  // namespace spotter::nn
