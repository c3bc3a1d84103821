#pragma once

// Rules that tell from reported values what is wrong with a run. HealthCheck applies them as it trains, and
// `spotter check` to a saved report.

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <spotter/training/finding.hpp>
#include <spotter/training/observation.hpp>
#include <spotter/training/serializer.hpp>
#include <string>
#include <vector>

namespace spotter {

/// What was reported of one tensor in one step. What was not is NaN, so that every comparison with it is false.
struct TensorHealth {
  static constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

  std::string name{};
  double mean = unknown, std = unknown, absmax = unknown, l2 = unknown;
  /// The root of the mean square.
  double rms = unknown;
  double nans = unknown, posinfs = unknown, neginfs = unknown;
  /// Shares, of a layer's output.
  double dead = unknown, saturated = unknown;
  double min = unknown, max = unknown;
  /// Counts of finite elements.
  double zeros = unknown, nonzeros = unknown;
};

/// One step, as rules see it.
struct HealthSample {
  std::int64_t iteration = 0;
  /// Every single number, by its full key.
  std::map<std::string, double, std::less<>> numbers{};
  /// From ParameterStatistics, in the model's order. Frozen parameters are left out.
  std::vector<TensorHealth> data{}, grad{}, update{};
  /// From ActivationStatistics, in the order of the forward pass.
  std::vector<TensorHealth> output{}, output_grad{};
  /// Every value with axes, by its full key, such as "parameters/grad/kurtosis". `axes()[0]->labels` names its rows.
  std::map<std::string, Value, std::less<>> tables{};
};

namespace detail::health {
class RuleEvaluation;
}

/// Takes a rule's results for one sample, and keeps its state between samples.
class SPOTTER_API Verdicts {
 public:
  virtual ~Verdicts() = default;

  /// Says whether the tensor shows the fault now. `evidence` is called only if a finding is made.
  virtual void judge(const std::string& tensor, bool faulty, const std::function<std::string()>& evidence) = 0;

  /// Numbers that the rule keeps about a tensor, `count` of them and at first NaN. Snapshots save them.
  virtual std::span<double> memory(const std::string& tensor, std::size_t count) = 0;

  /// Makes a finding whatever the rule's patience, unless the tensor has one. `since` is the first iteration that
  /// showed the fault.
  virtual void conclude(const std::string& tensor, std::int64_t since, const std::string& evidence) = 0;

 private:
  friend class detail::health::RuleEvaluation;
  Verdicts() = default;
};

struct HealthRule {
  std::string name{};
  /// What to try, as a sentence.
  std::string advice{};
  std::function<void(const HealthSample& sample, Verdicts& verdicts)> apply{};
  /// A fault must last for this many iterations, and unless that is 0, for three verdicts in a row.
  std::int64_t patience = 0;
};

/// The numbers of the built-in rules. docs/health.md says how each is used.
struct HealthThresholds {
  std::int64_t patience = 50;
  double vanishing_gradient = 1e-5;
  double exploding_gradient = 1e3;
  double gradient_spike = 20;
  double large_update = 0.3;
  double small_update = 1e-6;
  double dead_units = 0.9;
  double saturated_units = 0.8;
  double loss_stalled = 0.02;
  std::int64_t loss_stalled_after = 300;
  double loss_diverging = 5;
  double overfitting = 1.2;
  std::string loss = "main/loss";
  std::string validation_loss = "validation/loss";
  std::string learning_rate = "main/lr";
  double loss_spike = 8;
  double growing_activation = 50;
  double lost_updates = 0.5;
  double gradients_not_cleared = 3;
  double gradient_underflow = 0.05;
};

struct DiagnosisOptions {
  HealthThresholds thresholds{};
  /// Shell patterns for findings to ignore, as "RULE" or "RULE:TENSOR".
  std::vector<std::string> ignore{};
  /// Applied after the built-in ones. One with the name of a built-in rule takes its place.
  std::vector<HealthRule> rules{};
};

/// Applies the rules to one step after another, and gives each finding once.
class SPOTTER_API Diagnosis {
 public:
  /// Throws ArgumentError for a rule without a function or a name of its own.
  explicit Diagnosis(DiagnosisOptions options = {});
  Diagnosis(Diagnosis&&) noexcept;
  ~Diagnosis();

  /// The values that the built-in rules read. A rule of your own sees every number and table that examine() gets.
  [[nodiscard]] static bool reads(std::string_view key, const Shape& shape, const Axes& axes);

  /// The new findings after this step. Waits for the values.
  [[nodiscard]] std::vector<Finding> examine(std::int64_t iteration, std::span<const Observation::Entry> values);

  /// Whether a pattern in `ignore` matches it.
  [[nodiscard]] bool ignores(const Finding& finding) const;

  /// Lets `non-finite` report again. Otherwise it reports once in a run.
  void forget_non_finite();

  void serialize(const Serializer& fields);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// A line for each rule, in the order of their first findings. Several findings of one rule give
/// `lost-updates in 46 tensors, first "fc.weight" from iteration 1: ...`.
SPOTTER_API std::vector<std::string> group_findings(std::span<const Finding> findings);

}  // namespace spotter
