#pragma once

// The built-in rules. They are grouped by what they look at.

#include <spotter/extensions/diagnosis.hpp>

namespace spotter::detail::health {

HealthRule non_finite_rule(const DiagnosisOptions& options);
std::vector<HealthRule> tensor_rules(const HealthThresholds& limits);
std::vector<HealthRule> loss_rules(const HealthThresholds& limits);

/// Whether anything in the training step that the rule "non-finite" looks at is not finite.
bool is_broken(const HealthSample& sample, const DiagnosisOptions& options);

}  // namespace spotter::detail::health
