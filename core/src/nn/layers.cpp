#include <limits>
#include <spotter/nn/layers.hpp>

#include "nn/backend.hpp"
#include "nn/gradient_target.hpp"
#include "nn/operands.hpp"
#include "support/text.hpp"

namespace spotter::nn {
namespace {

Tensor floats_like(const TensorView& tensor) { return Tensor::empty(tensor.shape(), DType::float32, tensor.stream()); }

/// BLAS takes extents as int.
int extent(std::int64_t count, std::string_view what) {
  if (count >= 1 && count <= std::numeric_limits<int>::max()) return static_cast<int>(count);
  throw ArgumentError{fmt::format("Linear: there are {} {}, but must be from 1 to 2^31 - 1.", count, what)};
}

}  // namespace

std::string Layer::label() const { return name_.empty() ? type() : fmt::format("{} {}", type(), in_quotes(name_)); }

Linear::Linear(std::int64_t inputs, std::int64_t outputs, LinearOptions options)
    : inputs_{extent(inputs, "inputs")}, outputs_{extent(outputs, "outputs")}, options_{options} {}

Linear::Linear(Weight matrix, std::optional<Weight> bias) : matrix_{std::move(matrix)}, bias_{std::move(bias)} {
  const Shape& shape = matrix_->data().shape();
  if (shape.rank() != 2 || (bias_ && bias_->data().shape() != Shape{shape[0]})) {
    throw ArgumentError{
        fmt::format("Linear: W has shape {} and b {}, but they must be [outputs, inputs] and [outputs].",
                    to_string(shape), bias_ ? to_string(bias_->data().shape()) : "is absent")};
  }
  outputs_ = extent(shape[0], "outputs");
  inputs_ = extent(shape[1], "inputs");
}

void Linear::initialize(const Stream& stream, Random& random) {
  if (matrix_) return;
  matrix_.emplace(random.normal({outputs_, inputs_}, stream, 1 / std::sqrt(static_cast<double>(inputs_))));
  if (options_.bias) bias_.emplace(Tensor::zeros({outputs_}, DType::float32, stream));
}

Weights Linear::weights() const {
  Weights all;
  if (matrix_) all.push_back({"W", *matrix_});
  if (bias_) all.push_back({"b", *bias_});
  return all;
}

TensorView Linear::forward(const ForwardPass& pass) {
  if (!matrix_) throw ArgumentError{"Linear: the layer has no weights yet. Add it to a model first."};
  const Stream& stream = pass.input.stream();
  for (const auto* weight : {&matrix_, &bias_}) {
    if (!*weight || (*weight)->data().stream() == stream) continue;
    throw ArgumentError{
        fmt::format("{}: a weight is on {}, and not on the model's stream on {}. Move it with model.move_to().",
                    label(), (*weight)->data().device().name(), stream.device().name())};
  }
  const std::int64_t examples = pass.input.shape()[0];
  if (pass.input.size() != examples * inputs_) {
    throw ArgumentError{fmt::format("{}: the input has shape {}, but each example must have {} values.", label(),
                                    to_string(pass.input.shape()), inputs_)};
  }
  Tensor output = Tensor::empty({examples, outputs_}, DType::float32, stream);
  if (examples == 0) return output;
  Backend& backend = backend_of(stream);
  if (bias_)
    backend.run(RepeatRow{output.data<float>(), bias_->data().data<float>(), outputs_}, examples, outputs_, stream);
  backend.multiply({output.data<float>(),
                    {pass.input.data<float>(), false},
                    {matrix_->data().data<float>(), true},
                    extent(examples, "examples"),
                    static_cast<int>(outputs_),
                    static_cast<int>(inputs_),
                    bias_.has_value()},
                   stream);
  return output;
}

TensorView Linear::backward(const BackwardPass& pass) {
  if (pass.input.size() == 0) return floats_like(pass.input);
  const Stream& stream = pass.input.stream();
  Backend& backend = backend_of(stream);
  const auto examples = static_cast<int>(pass.input.shape()[0]);
  const auto inputs = static_cast<int>(inputs_);
  const auto outputs = static_cast<int>(outputs_);
  const float* const gradient = pass.gradient.data<float>();

  if (pass.needs_weight_gradients && !matrix_->frozen()) {
    const GradientTarget target{*matrix_};
    backend.multiply({target.values(),
                      {gradient, true},
                      {pass.input.data<float>(), false},
                      outputs,
                      inputs,
                      examples,
                      target.accumulate()},
                     stream);
  }
  if (pass.needs_weight_gradients && bias_ && !bias_->frozen()) {
    const GradientTarget target{*bias_};
    backend.sum_rows(target.values(), pass.gradient, target.accumulate());
  }
  if (!pass.needs_input_gradient) return {};
  Tensor result = floats_like(pass.input);
  backend.multiply({result.data<float>(),
                    {gradient, false},
                    {matrix_->data().data<float>(), false},
                    examples,
                    inputs,
                    outputs,
                    false},
                   stream);
  return result;
}

TensorView ReLU::forward(const ForwardPass& pass) {
  Tensor output = floats_like(pass.input);
  run_each(Rectify{output.data<float>(), pass.input.data<float>()}, output.size(), output.stream());
  return output;
}

TensorView ReLU::backward(const BackwardPass& pass) {
  if (!pass.needs_input_gradient) return {};
  Tensor result = floats_like(pass.input);
  run_each(RectifyGradient{result.data<float>(), pass.gradient.data<float>(), pass.output.data<float>()}, result.size(),
           result.stream());
  return result;
}

}  // namespace spotter::nn
