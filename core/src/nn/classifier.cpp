#include <algorithm>
#include <spotter/nn/classifier.hpp>
#include <spotter/runtime/error.hpp>

#include "support/text.hpp"

namespace spotter::nn {
namespace {

void check_labelled(const Sequential& model, const Dataset& data) {
  const std::string name = data.options().name.empty() ? "the data" : in_quotes(data.options().name);
  if (!data.t() || data.t()->dtype() < DType::int8 || data.t()->shape().rank() != 1) {
    throw ArgumentError{fmt::format("Classifying {}: it needs one integer label for each example.", name)};
  }
  const Shape scores = model.predict(data.batches(1).next()->to(model.stream()).x).shape();
  if (scores.rank() != 2) {
    throw ArgumentError{fmt::format("Classifying {}: the model's output has shape {}, not [examples, classes].", name,
                                    to_string(scores))};
  }
  const std::vector<double> labels = data.t()->to_host();
  const auto wrong =
      std::ranges::find_if(labels, [&](double label) { return label < 0 || label >= static_cast<double>(scores[1]); });
  if (wrong == labels.end()) return;
  throw ArgumentError{fmt::format("Classifying {}: example {} has the label {}, but the model's classes are 0 to {}.",
                                  name, wrong - labels.begin(), *wrong, scores[1] - 1)};
}

}  // namespace

std::shared_ptr<StandardUpdater> classifier(Sequential model, Optimizer optimizer, Iterator batches,
                                            UpdaterOptions options) {
  check_labelled(model, batches.dataset());
  return std::make_shared<StandardUpdater>(std::move(model), std::move(optimizer), std::move(batches),
                                           softmax_cross_entropy, options);
}

Evaluation evaluation(Sequential model, const Iterator& batches) {
  check_labelled(model, batches.dataset());
  return evaluation(std::move(model), batches, softmax_cross_entropy);
}

}  // namespace spotter::nn
