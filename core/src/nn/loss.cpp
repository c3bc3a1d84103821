#include <numeric>
#include <spotter/nn/loss.hpp>

#include "nn/backend.hpp"
#include "nn/operands.hpp"

namespace spotter::nn {

using namespace detail::nn;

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

Loss compare(Compare::Measure measure, const char* name, const TensorView& outputs, const TensorView& targets) {
  const Stream& stream = outputs.stream();
  const auto who = [name] { return name; };
  const bool integers = targets.dtype() == DType::int32;
  const TensorView y = operand(outputs, DType::float32, stream, {"the outputs are", {}, {}}, who);
  const TensorView t = operand(targets, integers ? DType::int32 : DType::float32, stream,
                               {"the targets are", "the outputs are", "targets.to(outputs.device())"}, who);
  const auto as_column = [](const Shape& shape) { return shape.rank() == 1 ? Shape{shape[0], 1} : shape; };
  if (y.size() == 0 || y.shape().rank() == 0 || as_column(y.shape()) != as_column(t.shape())) {
    throw ArgumentError{
        fmt::format("{}: the outputs have shape {} and the targets {}, but they must be alike and not empty.", name,
                    to_string(y.shape()), to_string(t.shape()))};
  }
  const Tensor gradient = floats_like(y);
  const Tensor losses = Tensor::empty({y.shape()[0], y.size() / y.shape()[0]}, DType::float32, stream);
  const auto count = static_cast<double>(y.size());
  run_each(Compare{losses.data<float>(), gradient.data<float>(), y.data<float>(), t.data(), integers, measure,
                   static_cast<float>(1 / count)},
           y.size(), stream);

  // Of wide outputs, only a sum for each column leaves the device.
  Tensor sums = losses;
  if (losses.shape()[1] > 1) {
    sums = Tensor::empty({losses.shape()[1]}, DType::float32, stream);
    backend_of(stream).sum_rows(sums.data<float>(), losses, false);
  }
  const auto mean = [count](auto sources, auto result) {
    result[0] = std::accumulate(sources[0].begin(), sources[0].end(), 0.0) / count;
  };
  return {gradient, {{"loss", Value::derive({sums}, {}, DType::float64, mean)}}};
}

}  // namespace

Loss mean_absolute_error(const TensorView& outputs, const TensorView& targets) {
  return compare(Compare::Measure::absolute, "mean_absolute_error", outputs, targets);
}

Loss mean_squared_error(const TensorView& outputs, const TensorView& targets) {
  return compare(Compare::Measure::squared, "mean_squared_error", outputs, targets);
}

Loss sigmoid_cross_entropy(const TensorView& logits, const TensorView& targets) {
  return compare(Compare::Measure::logistic, "sigmoid_cross_entropy", logits, targets);
}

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
