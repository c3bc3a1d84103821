#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "health/row_finder.hpp"
#include "health/rules.hpp"

namespace spotter::detail::health {
namespace {

/// Calls `visit(data, update)` for each parameter; the update may be null.
template <class Visit>
void for_each_parameter(const HealthSample& sample, Visit visit) {
  for (RowFinder updates{sample.update}; const TensorHealth& data : sample.data) visit(data, updates.find(data.name));
}

void vanishing_gradient(const HealthSample& sample, Verdicts& verdicts, double limit) {
  double largest = 0;
  for (const TensorHealth& grad : sample.grad) largest = std::fmax(largest, grad.rms);
  for (const TensorHealth& grad : sample.grad) {
    verdicts.judge(grad.name, grad.rms > 0 && grad.rms < limit * largest, [&] {
      return fmt::format("Its gradient's RMS is {:.2g}, where the model's largest is {:.2g}.", grad.rms, largest);
    });
  }
}

void exploding_gradient(const HealthSample& sample, Verdicts& verdicts, double limit) {
  for (const TensorHealth& grad : sample.grad) {
    verdicts.judge(grad.name, grad.rms > limit, [&] { return fmt::format("Its gradient's RMS is {:.2g}.", grad.rms); });
  }
}

void gradient_spike(const HealthSample& sample, Verdicts& verdicts, double limit) {
  // Norms have heavy tails, above all once the loss is near zero. So the history is a peak, which halves in 140
  // samples.
  constexpr double kept = 0.995;
  constexpr double min_samples = 20;
  for (const TensorHealth& grad : sample.grad) {
    if (!(grad.l2 > 0)) continue;
    const std::span<double> history = verdicts.memory(grad.name, 2);
    double& samples = history[0];
    double& peak = history[1];
    verdicts.judge(grad.name, samples >= min_samples && grad.l2 > limit * peak, [&] {
      return fmt::format("Its gradient's norm is {:.3g}, {:.0f} times its recent peak.", grad.l2, grad.l2 / peak);
    });
    samples = std::fmax(samples, 0) + 1;
    peak = std::fmax(kept * peak, grad.l2);
  }
}

void unchanged_parameter(const HealthSample& sample, Verdicts& verdicts) {
  for_each_parameter(sample, [&](const TensorHealth& data, const TensorHealth* update) {
    const std::span<double> last = verdicts.memory(data.name, 2);
    const bool same = update != nullptr ? update->l2 == 0 : data.mean == last[0] && data.l2 == last[1];
    verdicts.judge(data.name, same, [] { return "It is not frozen, but its values have not changed."; });
    last[0] = data.mean;
    last[1] = data.l2;
  });
}

void all_zero(const HealthSample& sample, Verdicts& verdicts) {
  for (RowFinder grads{sample.grad}; const TensorHealth& data : sample.data) {
    const TensorHealth* const grad = grads.find(data.name);
    // A bias that no gradient reaches stays zero, but that is the rule "unchanged-parameter".
    const bool is_zero =
        grad != nullptr ? data.absmax == 0 || grad->absmax == 0 : sample.grad.empty() && data.absmax == 0;
    verdicts.judge(data.name, is_zero,
                   [&] { return data.absmax == 0 ? "All its values are zero." : "All of its gradient is zero."; });
  }
  for (const TensorHealth& output : sample.output) {
    verdicts.judge(output.name, output.absmax == 0, [] { return "All of its output is zero."; });
  }
}

void large_update(const HealthSample& sample, Verdicts& verdicts, double limit) {
  // A bias starts at zero, so its first steps are as large as itself.
  constexpr double min_scale = 0.1;
  for_each_parameter(sample, [&](const TensorHealth& data, const TensorHealth* update) {
    if (update == nullptr) return;
    verdicts.judge(data.name, update->rms > limit * std::max(data.rms, min_scale), [&] {
      return fmt::format("One update has an RMS of {:.2g}, and the values {:.2g}.", update->rms, data.rms);
    });
  });
}

void small_update(const HealthSample& sample, Verdicts& verdicts, double limit) {
  for_each_parameter(sample, [&](const TensorHealth& data, const TensorHealth* update) {
    if (update == nullptr) return;
    verdicts.judge(data.name, update->l2 > 0 && update->l2 < limit * data.l2,
                   [&] { return fmt::format("An update changes it by {:.2g} of its size.", update->l2 / data.l2); });
  });
}

void idle_units(const HealthSample& sample, Verdicts& verdicts, double limit, double TensorHealth::*share,
                const char* state) {
  for (bool has_input = true; const TensorHealth& output : sample.output) {
    // After a layer that gives only zeros, the fault is that layer's.
    verdicts.judge(output.name, std::exchange(has_input, output.absmax != 0) && output.*share > limit,
                   [&] { return fmt::format("{:.0f}% of its {}.", 100 * output.*share, state); });
  }
}

}  // namespace

std::vector<HealthRule> tensor_rules(const HealthThresholds& limits) {
  const auto with = [](auto rule, auto... settings) {
    return [=](const HealthSample& sample, Verdicts& verdicts) { rule(sample, verdicts, settings...); };
  };
  // Causes come before their effects, since findings of one step are given in this order.
  return {
      {"dead-units", "Check the weights and bias before it, lower the learning rate, or use LeakyReLU.",
       with(idle_units, limits.dead_units, &TensorHealth::dead, "units are zero for the whole batch"), limits.patience},
      {"saturated-units", "Scale the inputs or the weights before it down, or add normalisation.",
       with(idle_units, limits.saturated_units, &TensorHealth::saturated, "outputs are at the ends of their range"),
       limits.patience},
      {"all-zero", "Start the weights from random values, and check that the loss depends on it.", all_zero,
       limits.patience},
      {"vanishing-gradient", "Use ReLU or fewer layers after it, or add normalisation or residual connections.",
       with(vanishing_gradient, limits.vanishing_gradient), limits.patience},
      {"exploding-gradient", "Lower the learning rate, clip the gradients, or scale the inputs.",
       with(exploding_gradient, limits.exploding_gradient)},
      {"gradient-spike", "Look at the batch of that iteration, and clip the gradients.",
       with(gradient_spike, limits.gradient_spike)},
      {"unchanged-parameter", "Check that a gradient reaches it and that the optimizer has it, or freeze it.",
       unchanged_parameter, limits.patience},
      {"large-update", "Lower the learning rate, or warm it up.", with(large_update, limits.large_update)},
      {"small-update", "Raise the learning rate.", with(small_update, limits.small_update), limits.patience},
  };
}

}  // namespace spotter::detail::health
