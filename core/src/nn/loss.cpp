#include <spotter/nn/loss.hpp>

#include "nn/backend.hpp"
#include "nn/operands.hpp"

namespace spotter::nn {
namespace {

/// The mean of one of CrossEntropy's results.
Value mean_of(const Value& results, std::size_t which, std::int64_t classes) {
  return Value::derive({results}, {}, DType::float64, [which, classes](auto sources, auto mean) {
    const std::span<const double> all = sources[0];
    double sum = 0;
    for (std::size_t start = 0; start < all.size(); start += CrossEntropy::results_each) {
      if (all[start + 1] < 0) {
        throw ArgumentError{fmt::format(
            "softmax_cross_entropy: example {} of the batch has the label {}, but the scores are for classes 0 to {}.",
            start / CrossEntropy::results_each, all[start], classes - 1)};
      }
      sum += all[start + which];
    }
    mean[0] = sum * CrossEntropy::results_each / static_cast<double>(all.size());
  });
}

}  // namespace

Loss softmax_cross_entropy(const TensorView& scores, const TensorView& labels) {
  const Stream& stream = scores.stream();
  const auto who = [] { return "softmax_cross_entropy"; };
  const TensorView x = operand(scores, DType::float32, stream, {"the scores are", {}, {}}, who);
  const TensorView t =
      operand(labels, DType::int32, stream, {"the labels are", "the scores are", "labels.to(scores.device())"}, who);
  if (x.shape().rank() != 2 || x.size() == 0 || t.shape() != Shape{x.shape()[0]}) {
    throw ArgumentError{
        fmt::format("{}: the scores have shape {} and the labels {}, but they must be [examples, classes] and "
                    "[examples], and not empty.",
                    who(), to_string(x.shape()), to_string(t.shape()))};
  }
  const std::int64_t examples = x.shape()[0];
  const std::int64_t classes = x.shape()[1];
  const Tensor gradient = Tensor::empty(x.shape(), DType::float32, stream);
  const Tensor each = Tensor::empty({examples, CrossEntropy::results_each}, DType::float64, stream);
  run_each(CrossEntropy{each.data<double>(), gradient.data<float>(), x.data<float>(), t.data<std::int32_t>(), classes,
                        1 / static_cast<float>(examples)},
           examples, stream);

  const Value results{each};
  const Value loss = mean_of(results, 0, classes);
  if (stream.device().is_cpu()) loss.wait();
  return {gradient, {{"loss", loss}, {"accuracy", mean_of(results, 1, classes)}}};
}

}  // namespace spotter::nn
