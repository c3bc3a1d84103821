#pragma once

#include <functional>
#include <spotter/training/evaluation.hpp>
#include <string>
#include <utility>
#include <vector>

namespace spotter::nn {

/// What a loss function gives for one batch.
struct Loss {
  /// Of the mean loss with respect to the model's output.
  TensorView gradient{};
  /// The first is the loss itself.
  Metrics metrics{};

  /// The loss itself. Reading it waits for a GPU.
  [[nodiscard]] const Value& value() const { return metrics.at(0).second; }
};

/// Computes a Loss from a model's output and a batch's targets. It should not block.
using LossFunction = std::function<Loss(const TensorView& output, const TensorView& target)>;

/// "loss" and "accuracy" of float32 scores [examples, classes] against int32 labels on the same device. Of equal
/// scores the first is the prediction. Does not block, so on a GPU the ArgumentError for a label outside
/// [0, classes) is thrown when the loss is read.
SPOTTER_API Loss softmax_cross_entropy(const TensorView& scores, const TensorView& labels);

// Each of these gives "loss", the mean over all elements, and does not block. Outputs are float32. Targets are float32
// or int32, of the same shape and device; nothing is broadcast, but [n] may stand for [n, 1].

/// |output - target|, or L1.
SPOTTER_API Loss mean_absolute_error(const TensorView& outputs, const TensorView& targets);

/// (output - target)², or L2.
SPOTTER_API Loss mean_squared_error(const TensorView& outputs, const TensorView& targets);

/// Binary cross-entropy of sigmoid(logits) against targets from 0 to 1. It stays finite for large logits.
SPOTTER_API Loss sigmoid_cross_entropy(const TensorView& logits, const TensorView& targets);

}  // namespace spotter::nn
