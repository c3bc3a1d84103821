#include <fmt/format.h>

#include <cmath>

#include "health/history.hpp"
#include "health/rules.hpp"

namespace spotter::detail::health {

/// It works on logarithms, since a loss near zero moves by large ratios. The noise comes from the changes between
/// samples, which a falling trend hardly affects.
void loss_spike(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  constexpr double min_samples = 20;
  constexpr double min_ratio = 1.3;
  const std::optional<double> loss = finite_number(sample, limits.loss);
  if (!loss || *loss <= 0) return;
  auto [samples, first, last, level, variance] = remember<5>(verdicts, limits.loss);
  const double now = std::log(*loss);
  if (std::isnan(samples)) {
    samples = variance = 0;
    first = *loss;
    last = level = now;
    return;
  }
  const double usual = std::exp(level);
  // Once a model gets nearly every example right, one mistake is an outlier. Garbage is far worse than a guess.
  const bool is_one_mistake = usual < first / 10 && *loss < 2 * first;
  verdicts.judge(limits.loss,
                 samples >= min_samples && now - level > limits.loss_spike * std::sqrt(variance) &&
                     *loss > min_ratio * usual && !is_one_mistake,
                 [&] { return fmt::format("It jumped to {:.4g} from about {:.4g}.", *loss, usual); });
  samples += 1;
  variance += ((now - last) * (now - last) / 2 - variance) / std::min(samples, 50.0);
  level += (now - level) / std::min(samples, 10.0);
  last = now;
}

/// A loss that levels off after falling has converged, so this is only about one that never fell.
void loss_stalled(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  const Trend loss{sample, verdicts, limits.loss, 50};
  if (!loss.now) return;
  double& learned = verdicts.memory("", 1)[0];
  if (loss.samples >= 50 && loss.mean < loss.early - limits.loss_stalled * std::abs(loss.early)) learned = 1;
  const double age = static_cast<double>(sample.iteration) - loss.start;
  verdicts.judge(limits.loss,
                 learned != 1 && loss.samples > 100 && age >= static_cast<double>(limits.loss_stalled_after), [&] {
                   return fmt::format("It was {:.4g} at the start, and is {:.4g} after {} iterations.", loss.early,
                                      loss.mean, age);
                 });
}

void loss_diverging(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  const Trend loss{sample, verdicts, limits.loss, 10};
  if (!loss.now) return;
  verdicts.judge(
      limits.loss, loss.lowest > 0 && loss.mean > limits.loss_diverging * loss.lowest && loss.mean > 2 * loss.first,
      [&] { return fmt::format("Its running mean has risen from {:.4g} to {:.4g}.", loss.lowest, loss.mean); });
}

void overfitting(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  // Near zero, a small held-out set moves by large ratios. So the rise must also show beside the first training loss.
  constexpr double min_rise = 0.05;
  const Trend training{sample, verdicts, limits.loss, 20};
  const std::optional<double> now = finite_number(sample, limits.validation_loss);
  if (!now) return;
  const std::span<double> kept = verdicts.memory(limits.validation_loss, 2);
  double& best = kept[0];
  double& training_then = kept[1];
  if (!(*now >= best)) {
    best = *now;
    training_then = training.mean;
  }
  const double rise = std::max((limits.overfitting - 1) * std::abs(best), min_rise * std::abs(training.first));
  const bool fits_better = training.mean < training_then && training.mean < training.first;
  verdicts.judge(limits.validation_loss, *now > best + rise && fits_better, [&] {
    return fmt::format("It has risen from {:.4g} to {:.4g}, while the training loss fell from {:.4g} to {:.4g}.", best,
                       *now, training_then, training.mean);
  });
}

}  // namespace spotter::detail::health
