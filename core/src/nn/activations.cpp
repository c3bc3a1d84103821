#include <spotter/nn/activations.hpp>

#include "nn/backend.hpp"

namespace spotter::nn {

using namespace detail::nn;

namespace {

/// Runs `Op{result, values, rest...}` on each element.
template <class Op, class... Rest>
TensorView map_values(const TensorView& values, Rest... rest) {
  Tensor result = floats_like(values);
  run_each(Op{result.data<float>(), values.data<float>(), rest...}, result.size(), result.stream());
  return result;
}

template <class Op, class... Rest>
TensorView map_gradient(const BackwardPass& pass, Rest... rest) {
  return pass.needs_input_gradient ? map_values<Op>(pass.gradient, rest...) : TensorView{};
}

}  // namespace

TensorView ReLU::forward(const ForwardPass& pass) { return map_values<Rectify>(pass.input); }
TensorView ReLU::backward(const BackwardPass& pass) {
  return map_gradient<RectifyGradient>(pass, pass.output.data<float>());
}

TensorView LeakyReLU::forward(const ForwardPass& pass) {
  return map_values<Leak>(pass.input, pass.input.data<float>(), slope_);
}
TensorView LeakyReLU::backward(const BackwardPass& pass) {
  return map_gradient<Leak>(pass, pass.input.data<float>(), slope_);
}

TensorView Tanh::forward(const ForwardPass& pass) { return map_values<Squash>(pass.input, false); }
TensorView Tanh::backward(const BackwardPass& pass) {
  return map_gradient<SquashGradient>(pass, pass.output.data<float>(), false);
}

TensorView Sigmoid::forward(const ForwardPass& pass) { return map_values<Squash>(pass.input, true); }
TensorView Sigmoid::backward(const BackwardPass& pass) {
  return map_gradient<SquashGradient>(pass, pass.output.data<float>(), true);
}

}  // namespace spotter::nn
