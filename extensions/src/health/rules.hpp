#pragma once

// The built-in rules. Their files group them by what they look at, and rules.cpp has their names and advice.

#include <spotter/extensions/diagnosis.hpp>

namespace spotter::detail::health {

/// The first is "non-finite".
std::vector<HealthRule> built_in_rules(const DiagnosisOptions& options);

using Rule = void(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits);

Rule loss_spike, loss_stalled, loss_diverging, overfitting;
Rule vanishing_gradient, exploding_gradient, gradient_spike;
Rule gradients_not_cleared;
Rule lost_updates, gradient_underflow;
Rule dead_units, saturated_units, growing_activation, all_zero, unchanged_parameter, large_update, small_update;

void non_finite(const HealthSample& sample, Verdicts& verdicts, const DiagnosisOptions& options);

/// Whether the training step has a NaN or an infinity, other than an output's -inf.
bool is_broken(const HealthSample& sample, const DiagnosisOptions& options);

}  // namespace spotter::detail::health
