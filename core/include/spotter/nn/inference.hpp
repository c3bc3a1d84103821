#pragma once

// Passes over a data set, in order, without training. They leave gradients and random state as they are, and refuse an
// iterator that was told to repeat.

#include <map>
#include <spotter/nn/dataset.hpp>
#include <spotter/nn/loss.hpp>
#include <spotter/nn/sequential.hpp>
#include <spotter/training/evaluation.hpp>

namespace spotter::nn {

/// For an Evaluator: the pass with the metrics of a loss.
SPOTTER_API Evaluation evaluation(Sequential model, const Iterator& batches, LossFunction loss);

/// Which results infer() keeps.
struct InferenceOptions {
  /// The layers whose outputs are wanted; by default the last.
  std::vector<std::string> outputs{};
};

/// What infer() returns.
struct Inference {
  /// By layer: float32 on the CPU, with a row for each example.
  std::map<std::string, Tensor> outputs{};
  /// Seconds that the device spent in the model. The warm-up, the making of batches and the copies to the host are not
  /// counted.
  double inference_time = 0;
};

/// Runs the first batch once to warm up, and then the pass. Blocks.
SPOTTER_API Inference infer(const Sequential& model, const Iterator& batches, InferenceOptions options = {});

}  // namespace spotter::nn
