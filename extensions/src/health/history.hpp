#pragma once

// What several rules remember of the loss and the learning rate.

#include <algorithm>
#include <cmath>
#include <spotter/extensions/diagnosis.hpp>
#include <tuple>
#include <utility>

namespace spotter::detail::health {

inline std::optional<double> finite_number(const HealthSample& sample, const std::string& key) {
  const auto found = sample.numbers.find(key);
  return found != sample.numbers.end() && std::isfinite(found->second) ? std::optional{found->second} : std::nullopt;
}

/// ParameterStatistics reports one once a scale other than 1 was set.
inline std::optional<double> loss_scale_in(const HealthSample& sample) {
  const auto found =
      std::ranges::find_if(sample.numbers, [](const auto& number) { return number.first.ends_with("/loss_scale"); });
  return found != sample.numbers.end() ? std::optional{found->second} : std::nullopt;
}

/// Verdicts::memory() as references, for a structured binding. Snapshots hold them by position, so new ones go last.
template <std::size_t Count>
auto remember(Verdicts& verdicts, const std::string& name) {
  const std::span<double> kept = verdicts.memory(name, Count);
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) { return std::tie(kept[Index]...); }
  (std::make_index_sequence<Count>{});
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

/// The latest learning rate, and where it is in its schedule. A rate that is not reported is NaN, and counts as full.
struct Schedule {
  Schedule(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
    auto [latest, previous, peak] = remember<3>(verdicts, limits.learning_rate);
    if (const std::optional<double> now = finite_number(sample, limits.learning_rate)) {
      previous = std::exchange(latest, *now);
      peak = std::fmax(peak, latest);
    }
    rate = latest;
    warming_up = latest == 0 || latest > previous;
    reduced = warming_up || latest < peak / 10;
  }

  double rate;
  bool warming_up;
  /// Small steps are what the schedule asks for: in the warm-up, and near the end of a decay.
  bool reduced;
};

}  // namespace spotter::detail::health
