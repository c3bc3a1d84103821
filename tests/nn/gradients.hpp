#pragma once

#include <spotter/nn.hpp>
#include <utility>

#include "support/runs.hpp"

namespace spotter::test {

/// Compares the gradients of the input and of every trained weight with central differences.
inline void check_gradients(nn::Sequential& model, const nn::Batch& batch, const nn::LossFunction& loss,
                            double tolerance) {
  constexpr float step = 1e-3F;
  const auto differences = [&](const TensorView& tensor) {
    std::vector<float> values = tensor.to_host<float>();
    const auto loss_with = [&](float& value, float changed) {
      const float before = std::exchange(value, changed);
      tensor.copy_from(TensorView{values}.reshape(tensor.shape()));
      const double result = loss(model.predict(batch.x), batch.t).value().item();
      value = before;
      tensor.copy_from(TensorView{values}.reshape(tensor.shape()));
      return result;
    };
    Numbers slopes;
    slopes.reserve(values.size());
    for (float& value : values)
      slopes.push_back((loss_with(value, value + step) - loss_with(value, value - step)) / (2 * step));
    return slopes;
  };

  model.clear_grads();
  const TensorView of_input = model.backward(loss(model.forward(batch.x), batch.t).gradient, {.input_gradient = true});
  check_close(of_input.to_host(), differences(batch.x), tolerance);
  for (const Parameter& parameter : model.parameters()) {
    CAPTURE(parameter.name);
    if (parameter.trained) check_close(parameter.grad.value().to_host(), differences(parameter.data), tolerance);
  }
}

}  // namespace spotter::test
