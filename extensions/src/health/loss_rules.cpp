#include <fmt/format.h>

#include <cmath>

#include "health/rules.hpp"

namespace spotter::detail::health {
namespace {

std::optional<double> finite_number(const HealthSample& sample, const std::string& key) {
  const auto found = sample.numbers.find(key);
  return found != sample.numbers.end() && std::isfinite(found->second) ? std::optional{found->second} : std::nullopt;
}

/// Running means of the training loss, kept in a rule's memory.
struct Trend {
  Trend(const HealthSample& sample, Verdicts& verdicts, const std::string& key, double window)
      : kept{verdicts.memory(key, 6)}, now{finite_number(sample, key)} {
    if (!now) return;
    samples = std::fmax(samples, 0) + 1;
    if (samples == 1) {
      start = static_cast<double>(sample.iteration);
      first = mean = *now;
    }
    mean += (*now - mean) / std::min(samples, window);
    if (samples <= window) early = mean;
    lowest = std::fmin(lowest, mean);
  }

  std::span<double> kept;
  std::optional<double> now;
  double& samples = kept[0];
  double& start = kept[1];
  double& first = kept[2];
  /// Over the first window, and over about the latest.
  double& early = kept[3];
  double& mean = kept[4];
  double& lowest = kept[5];
};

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

}  // namespace

std::vector<HealthRule> loss_rules(const HealthThresholds& limits) {
  const auto with_limits = [&](auto rule) {
    return [rule, limits](const HealthSample& sample, Verdicts& verdicts) { rule(sample, verdicts, limits); };
  };
  return {
      {"loss-stalled", "Check the learning rate, the initial weights, and that inputs and targets belong together.",
       with_limits(loss_stalled)},
      {"loss-diverging", "Lower the learning rate, and resume from before the rise.", with_limits(loss_diverging)},
      {"overfitting", "Stop earlier, add data, or regularise with weight decay or dropout.", with_limits(overfitting),
       1},
  };
}

}  // namespace spotter::detail::health
