#include <limits>
#include <spotter/nn/layers.hpp>
#include <spotter/training/summary.hpp>

#include "nn/backend.hpp"
#include "nn/gradient_target.hpp"
#include "nn/operands.hpp"
#include "nn/product.hpp"
#include "support/text.hpp"

namespace spotter::nn {

using namespace detail::nn;

namespace {

/// BLAS takes extents as int.
int extent(std::int64_t count, std::string_view what) {
  if (count >= 1 && count <= std::numeric_limits<int>::max()) return static_cast<int>(count);
  throw ArgumentError{fmt::format("Linear: there are {} {}, but must be from 1 to 2^31 - 1.", count, what)};
}

void expect_width(const Layer& layer, const TensorView& input, std::int64_t width) {
  if (input.size() == input.shape()[0] * width) return;
  throw ArgumentError{fmt::format("{}: the input has shape {}, but each example must have {} values.", layer.label(),
                                  to_string(input.shape()), width)};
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
  const std::int64_t examples = pass.input.shape()[0];
  expect_width(*this, pass.input, inputs_);
  Tensor output = Tensor::empty({examples, outputs_}, DType::float32, stream);
  if (examples == 0) return output;
  Backend& backend = backend_of(stream);
  if (bias_)
    backend.run(RepeatRow{output.data<float>(), bias_->data().data<float>(), outputs_}, examples, outputs_, stream);
  multiply({output.data<float>(),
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
    multiply({target.values(),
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
  multiply({result.data<float>(),
            {gradient, false},
            {matrix_->data().data<float>(), false},
            examples,
            inputs,
            outputs,
            false},
           stream);
  return result;
}

Dropout::Dropout(double ratio) : ratio_{static_cast<float>(ratio)} {
  if (!(ratio_ >= 0 && ratio_ < 1))
    throw ArgumentError{fmt::format("Dropout: the ratio is {}, but must be at least 0 and below 1.", ratio)};
}

Tensor Dropout::drop(const TensorView& values) const {
  Tensor result = floats_like(values);
  run_each(Drop{result.data<float>(), values.data<float>(), draws_.data<float>(), ratio_, 1 / (1 - ratio_)},
           result.size(), result.stream());
  return result;
}

TensorView Dropout::forward(const ForwardPass& pass) {
  if (!pass.training) return pass.input;
  draws_ = pass.random.uniform(pass.input.shape(), pass.input.stream());
  return drop(pass.input);
}

TensorView Dropout::backward(const BackwardPass& pass) {
  return pass.needs_input_gradient ? drop(pass.gradient) : TensorView{};
}

Standardize::Standardize(const TensorView& examples) {
  if (examples.size() == 0 || examples.shape().rank() == 0) throw ArgumentError{"Standardize: there are no examples."};
  const std::vector<double> values = examples.to_host();
  std::vector<Summary> features(values.size() / examples.shape()[0]);
  for (std::size_t index = 0; index < values.size(); ++index) features[index % features.size()].add(values[index]);
  std::vector<float> means;
  std::vector<float> scales;
  for (const Summary& feature : features) {
    means.push_back(static_cast<float>(feature.mean().item()));
    scales.push_back(feature.min().item() == feature.max().item() ? 1 : static_cast<float>(1 / feature.std().item()));
  }
  weights_ = {{"mean", Weight{Tensor::from(means, {std::ssize(means)})}},
              {"scale", Weight{Tensor::from(scales, {std::ssize(scales)})}}};
  for (const NamedWeight& named : weights_) named.weight.freeze();
}

Tensor Standardize::rescale(const TensorView& values, bool centre) const {
  const Tensor& mean = weights_[0].weight.data();
  Tensor result = floats_like(values);
  if (result.size() == 0) return result;
  backend_of(values.stream())
      .run(Rescale{result.data<float>(), values.data<float>(), centre ? mean.data<float>() : nullptr,
                   weights_[1].weight.data().data<float>(), mean.size()},
           values.shape()[0], mean.size(), values.stream());
  return result;
}

TensorView Standardize::forward(const ForwardPass& pass) {
  expect_width(*this, pass.input, weights_[0].weight.data().size());
  return rescale(pass.input, true);
}

TensorView Standardize::backward(const BackwardPass& pass) {
  return pass.needs_input_gradient ? rescale(pass.gradient, false) : TensorView{};
}

}  // namespace spotter::nn
