#pragma once

#include <torch/csrc/autograd/variable.h>

#include <mutex>
#include <spotter/interop/libtorch/tensors.hpp>
#include <spotter/training/context.hpp>
#include <string>

namespace spotter::libtorch {

/// Context::tap for a layer's output and, in this step's backward pass, for its gradient. Returns the output, and does
/// nothing else in a step that nobody samples. `loss_scale` applies to the gradient, and `grad` is not read.
inline at::Tensor tap(Context& context, std::string_view name, at::Tensor output, TapOptions options = {}) {
  if (!context.tapping()) return output;
  context.tap(name, view(output), {.activation = options.activation, .unit_dimension = options.unit_dimension});
  // A hook on a leaf would outlive the step.
  if (!output.grad_fn()) return output;
  output.register_hook([&context, name = std::string{name}, options](const at::Tensor& gradient) {
    // The training thread waits for the backward pass, but that has a thread for each device.
    static std::mutex mutex;
    const std::lock_guard lock{mutex};
    if (!gradient.defined()) return;
    context.tap(name, view(gradient),
                {.grad = true, .unit_dimension = options.unit_dimension, .loss_scale = options.loss_scale});
  });
  return output;
}

}  // namespace spotter::libtorch
