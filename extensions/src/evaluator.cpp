#include <spotter/extensions/evaluator.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/stopwatch.hpp>
#include <spotter/training/summary.hpp>
#include <utility>

#include "support/text.hpp"

namespace spotter {

Evaluator::Evaluator(Evaluation evaluation, EvaluatorOptions options)
    : evaluation_{std::move(evaluation)}, options_{options} {
  if (!evaluation_) throw ArgumentError{"Evaluator: the evaluation is an empty function."};
}

std::map<std::string, Value> Evaluator::evaluate() const {
  std::map<std::string, Summary> summaries;
  std::int64_t total = 0;
  evaluation_([&](std::int64_t examples, const std::vector<std::pair<std::string, Value>>& metrics) {
    if (examples < 0) throw ArgumentError{fmt::format("Evaluator: a batch claims to have {} examples.", examples)};
    // The means of an empty batch are NaN, which a weight of zero would not cancel.
    if (examples == 0) return;
    total += examples;
    for (const auto& [key, value] : metrics) {
      if (value.size() != 1) {
        throw ArgumentError{fmt::format("Evaluator: the metric {} has shape {}. Give its mean over the batch.",
                                        in_quotes(key), to_string(value.shape()))};
      }
      summaries[key].add(value, static_cast<double>(examples));
    }
  });
  if (total == 0) {
    throw ArgumentError{
        "Evaluator: the evaluation had no examples. Check that its data is not empty, and that each pass starts "
        "from the beginning."};
  }

  std::map<std::string, Value> means;
  for (const auto& [key, summary] : summaries) means.emplace(key, summary.mean());
  return means;
}

ExtensionOptions Evaluator::defaults() const {
  return {.trigger = every(epochs(1)), .name = "validation", .priority = priority::writer};
}

void Evaluator::run(Context& context) {
  if (options_.timed && !std::exchange(warm_, true)) static_cast<void>(evaluate());
  const std::optional<Stopwatch> watch = options_.timed ? std::optional{Stopwatch{context.stream()}} : std::nullopt;
  for (auto& [key, mean] : evaluate()) context.report(key, std::move(mean));
  if (watch) context.report("inference_time", watch->seconds());
}

}  // namespace spotter
