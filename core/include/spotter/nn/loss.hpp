#pragma once

#include <functional>
#include <spotter/runtime/value.hpp>
#include <string>
#include <utility>
#include <vector>

namespace spotter::nn {

/// Means over one batch, under short keys such as "loss".
using Metrics = std::vector<std::pair<std::string, Value>>;

struct Loss {
  /// Of the mean loss with respect to the model's output.
  TensorView gradient{};
  Metrics metrics{};
};

using LossFunction = std::function<Loss(const TensorView& output, const TensorView& target)>;

/// "loss" and "accuracy" of float32 scores [examples, classes] against int32 labels on the same device. Of equal
/// scores the first is the prediction. Does not block, so on a GPU the ArgumentError for a label outside
/// [0, classes) is thrown when the loss is read.
SPOTTER_API Loss softmax_cross_entropy(const TensorView& scores, const TensorView& labels);

}  // namespace spotter::nn
