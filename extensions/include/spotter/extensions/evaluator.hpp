#pragma once

#include <map>
#include <spotter/training/evaluation.hpp>
#include <spotter/training/extension.hpp>
#include <string>

namespace spotter {

/// What an Evaluator reports besides the metrics.
struct EvaluatorOptions {
  /// In a run, also report "inference_time", the seconds that the pass took on the device. The first pass is run twice,
  /// to warm up.
  bool timed = false;
};

/// Runs an evaluation, by default after each epoch, and reports each metric's mean over the examples, as
/// "validation/loss" and so on. It does not wait for a GPU.
class SPOTTER_API Evaluator final : public Extension {
 public:
  /// Keeps the function. Throws ArgumentError if it is empty.
  explicit Evaluator(Evaluation evaluation, EvaluatorOptions options = {});

  /// One pass, with or without a trainer: the means by their short keys, such as "loss". A metric that only some
  /// batches give is averaged over those. Throws ArgumentError if the pass had no examples.
  [[nodiscard]] std::map<std::string, Value> evaluate() const;

  /// The same, shared among a job's ranks. It is a collective call, and with more than one rank it blocks.
  [[nodiscard]] std::map<std::string, Value> evaluate(Communicator& ranks) const;

  [[nodiscard]] ExtensionOptions defaults() const override;
  void run(Context& context) override;

 private:
  Evaluation evaluation_;
  EvaluatorOptions options_;
  bool warm_ = false;
};

}  // namespace spotter
