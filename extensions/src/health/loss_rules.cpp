#include <fmt/format.h>

#include <cmath>

#include "health/history.hpp"
#include "health/rules.hpp"

namespace spotter::detail::health {
namespace {

/// As in policy gradients, where the loss starts at zero but for rounding, and its value says nothing about progress.
bool is_surrogate(double first_loss) { return std::abs(first_loss) < 1e-6; }

/// The recent level and noise of a series. The noise comes from the changes between samples, which a falling trend
/// hardly affects.
struct Level {
  Level(Verdicts& verdicts, const std::string& name) : kept{verdicts.memory(name, 4)} {}

  [[nodiscard]] bool is_spike(double value, double deviations) const {
    constexpr double min_samples = 20;
    return samples >= min_samples && value - mean > deviations * std::sqrt(variance);
  }

  void add(double value) {
    if (std::isnan(samples)) {
      samples = variance = 0;
      last = mean = value;
      return;
    }
    samples += 1;
    variance += ((value - last) * (value - last) / 2 - variance) / std::min(samples, 50.0);
    mean += (value - mean) / std::min(samples, 10.0);
    last = value;
  }

  std::span<double> kept;
  double& samples = kept[0];
  double& last = kept[1];
  double& mean = kept[2];
  double& variance = kept[3];
};

}  // namespace

/// It works on logarithms, since a loss near zero moves by large ratios, unless the loss has been negative.
void loss_spike(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  constexpr double min_rise = 0.3;
  const std::optional<double> loss = finite_number(sample, limits.loss);
  if (!loss) return;
  auto [first, lowest] = remember<2>(verdicts, limits.loss);
  if (std::isnan(first)) first = *loss;
  if (is_surrogate(first)) return;
  lowest = std::fmin(lowest, *loss);
  const auto judge = [&](bool is_spike, double usual) {
    verdicts.judge(limits.loss, is_spike && *loss - usual > min_rise * std::abs(usual),
                   [&] { return fmt::format("It jumped to {:.4g} from about {:.4g}.", *loss, usual); });
  };

  Level values{verdicts, limits.loss + " values"};
  if (lowest < 0) {
    // A healthy Gaussian likelihood often jumps back to its start, and a little beyond.
    const bool is_far = *loss > first + 3 * std::abs(first - values.mean);
    judge(values.is_spike(*loss, limits.loss_spike) && is_far, values.mean);
  } else if (*loss > 0) {
    Level logarithms{verdicts, limits.loss + " logarithms"};
    const double usual = std::exp(logarithms.mean);
    // Once a model gets nearly every example right, one mistake is an outlier. Garbage is far worse than a guess.
    const bool is_one_mistake = usual < first / 10 && *loss < 2 * first;
    judge(logarithms.is_spike(std::log(*loss), limits.loss_spike) && !is_one_mistake, usual);
    logarithms.add(std::log(*loss));
  }
  values.add(*loss);
}

/// A loss that levels off after falling has converged, so this is only about one that never fell.
void loss_stalled(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  const Trend loss{sample, verdicts, limits.loss, 50};
  if (!loss.now || is_surrogate(loss.first)) return;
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
  if (!loss.now || is_surrogate(loss.first)) return;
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
