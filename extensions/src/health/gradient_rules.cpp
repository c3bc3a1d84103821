#include <fmt/format.h>

#include "health/gradients.hpp"
#include "health/history.hpp"
#include "health/rules.hpp"

namespace spotter::detail::health {

void vanishing_gradient(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  // Behind a layer that starts at zero, gradients are faint until the warm-up has moved it.
  const Schedule schedule{sample, verdicts, limits};
  const FaintGradients faint{sample, limits};
  for (std::size_t row = 0; const TensorHealth& grad : sample.grad) {
    verdicts.judge(grad.name, faint.vanishes(row++) && !schedule.warming_up, [&] {
      return fmt::format("Its gradient's RMS is {:.2g}, where the model's largest is {:.2g}.", grad.rms,
                         faint.largest_rms());
    });
  }
}

void exploding_gradient(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  for (const TensorHealth& grad : sample.grad) {
    verdicts.judge(grad.name, grad.rms > limits.exploding_gradient,
                   [&] { return fmt::format("Its gradient's RMS is {:.2g}.", grad.rms); });
  }
}

void gradient_spike(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  // Norms have heavy tails, above all once the loss is near zero. So the history is a peak, which halves in 140
  // samples.
  constexpr double kept = 0.995;
  constexpr double min_samples = 20;
  const Schedule schedule{sample, verdicts, limits};
  if (sample.grad.empty()) return;
  auto [total_peak] = remember<1>(verdicts, "");
  // A small gradient that wakes up, as many do early on, is no spike of the model's.
  const double floor =
      total_peak * (schedule.warming_up ? limits.gradient_spike : std::min(limits.gradient_spike, 2.0));
  for (const TensorHealth& grad : sample.grad) {
    if (!(grad.l2 > 0)) continue;
    auto [samples, peak] = remember<2>(verdicts, grad.name);
    const double ratio = grad.l2 / peak;
    verdicts.judge(grad.name, samples >= min_samples && ratio > limits.gradient_spike && grad.l2 > floor, [&] {
      return fmt::format("Its gradient's norm is {:.3g}, {:.0f} times its recent peak.", grad.l2, ratio);
    });
    samples = std::fmax(samples, 0) + 1;
    peak = std::fmax(kept * peak, grad.l2);
  }
  total_peak = std::fmax(kept * total_peak, total_norm(sample.grad));
}

}  // namespace spotter::detail::health
