#include <fmt/format.h>
#include <spotter/extensions/evaluator.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/stopwatch.hpp>
#include <spotter/runtime/text.hpp>
#include <spotter/training/summary.hpp>
#include <utility>

namespace spotter {

Evaluator::Evaluator(Evaluation evaluation, EvaluatorOptions options)
    : evaluation_{std::move(evaluation)}, options_{options} {
  if (!evaluation_) throw ArgumentError{"Evaluator: the evaluation is an empty function."};
}

std::map<std::string, Value> Evaluator::evaluate() const {
  Communicator alone;
  return evaluate(alone);
}

std::map<std::string, Value> Evaluator::evaluate(Communicator& ranks) const {
  struct Total {
    double sum = 0;
    double examples = 0;
  };
  std::int64_t all_examples = 0;
  std::map<std::string, Summary> summaries;
  std::map<std::string, Total> totals;
  const auto take = [&](std::int64_t examples, const Metrics& metrics) {
    if (examples < 0) throw ArgumentError{fmt::format("Evaluator: a batch claims to have {} examples.", examples)};
    // The means of an empty batch are NaN, which a weight of zero would not cancel.
    if (examples == 0) return;
    all_examples += examples;
    for (const auto& [key, value] : metrics) {
      if (value.size() != 1) {
        throw ArgumentError{fmt::format("Evaluator: the metric {} has shape {}. Give its mean over the batch.",
                                        in_quotes(key), to_string(value.shape()))};
      }
      summaries[key].add(value, static_cast<double>(examples));
      totals[key].examples += static_cast<double>(examples);
    }
  };
  evaluation_({take, ranks.part()});
  if (ranks.size() > 1) {
    for (const auto& [key, summary] : summaries) totals[key].sum = summary.sum().item();
    totals = ranks.reduce(std::move(totals), Reduction::sum, {&Total::sum, &Total::examples});
    all_examples = ranks.reduce(all_examples, Reduction::sum);
  }
  if (all_examples == 0) {
    throw ArgumentError{
        "Evaluator: the evaluation had no examples. Check that its data is not empty, and that each pass starts "
        "from the beginning."};
  }

  std::map<std::string, Value> means;
  for (const auto& [key, total] : totals)
    means.emplace(key, ranks.size() > 1 ? total.sum / total.examples : summaries[key].mean());
  return means;
}

ExtensionOptions Evaluator::defaults() const {
  return {.trigger = every(epochs(1)), .name = "validation", .priority = priority::writer};
}

void Evaluator::run(Context& context) {
  if (options_.timed && !std::exchange(warm_, true)) static_cast<void>(evaluate(context.communicator()));
  const std::optional<Stopwatch> watch = options_.timed ? std::optional{Stopwatch{context.stream()}} : std::nullopt;
  for (auto& [key, mean] : evaluate(context.communicator())) context.report(key, std::move(mean));
  if (watch) context.report("inference_time", watch->seconds());
}

}  // namespace spotter
