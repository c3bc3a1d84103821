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
  /// Stands for a statistic that was not reported.
  static constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

  /// The parameter or the layer.
  std::string name{};
  /// The mean of the finite values.
  double mean = unknown;
  /// Their standard deviation.
  double std = unknown;
  /// Their largest magnitude.
  double absmax = unknown;
  /// Their Euclidean norm.
  double l2 = unknown;
  /// The root of the mean square.
  double rms = unknown;
  /// How many elements are NaN.
  double nans = unknown;
  /// How many are +inf.
  double posinfs = unknown;
  /// How many are -inf.
  double neginfs = unknown;
  /// For a ReLU's output: the share of units that are zero for the whole batch.
  double dead = unknown;
  /// For a Tanh's or Sigmoid's output: the share of values in the outer hundredths of its range.
  double saturated = unknown;
  /// The smallest finite value.
  double min = unknown;
  /// The largest finite value.
  double max = unknown;
  /// How many elements are zero.
  double zeros = unknown;
  /// How many are finite and not zero.
  double nonzeros = unknown;
};

/// One step, as rules see it.
struct HealthSample {
  /// The step's number, counted from 1.
  std::int64_t iteration = 0;
  /// Every single number, by its full key.
  std::map<std::string, double, std::less<>> numbers{};
  /// The weights, from ParameterStatistics, in the model's order. Frozen parameters are left out.
  std::vector<TensorHealth> data{};
  /// Their gradients. A parameter without one is left out.
  std::vector<TensorHealth> grad{};
  /// Their changes in this step. Empty without ParameterStatisticsOptions::update.
  std::vector<TensorHealth> update{};
  /// The layers' outputs, from ActivationStatistics, in the order of the forward pass.
  std::vector<TensorHealth> output{};
  /// The gradients that flow into those outputs.
  std::vector<TensorHealth> output_grad{};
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

/// A health rule of your own, for DiagnosisOptions::rules.
struct HealthRule {
  /// Becomes Finding::rule, and is what DiagnosisOptions::ignore matches.
  std::string name{};
  /// What to try, as a sentence.
  std::string advice{};
  /// Called with each sample in turn. It calls Verdicts::judge() for each tensor that it examines.
  std::function<void(const HealthSample& sample, Verdicts& verdicts)> apply{};
  /// A fault must last for this many iterations, and unless that is 0, for three verdicts in a row.
  std::int64_t patience = 0;
};

/// The numbers of the built-in rules. docs/health.md says how each is used.
struct HealthThresholds {
  /// The iterations that a fault must last, for the rules that wait.
  std::int64_t patience = 50;
  /// A gradient vanishes if its RMS is under this share of the model's largest.
  double vanishing_gradient = 1e-5;
  /// A gradient explodes if its RMS is over this.
  double exploding_gradient = 1e3;
  /// A gradient spikes if its norm is over this many times its own recent peak.
  double gradient_spike = 20;
  /// An update is too large if its RMS is over this share of the parameter's.
  double large_update = 0.3;
  /// An update is too small if its norm is under this share of the parameter's.
  double small_update = 1e-6;
  /// The share of a ReLU's units that may be zero for a whole batch.
  double dead_units = 0.9;
  /// The share of a Tanh's or Sigmoid's outputs that may be saturated.
  double saturated_units = 0.8;
  /// The loss has stalled if it has never fallen by this share of its early mean.
  double loss_stalled = 0.02;
  /// The iterations that the loss is given to do so.
  std::int64_t loss_stalled_after = 300;
  /// The loss diverges if its running mean is over this many times its lowest.
  double loss_diverging = 5;
  /// The model overfits if the validation loss stays over this many times its best.
  double overfitting = 1.2;
  /// The full key of the training loss.
  std::string loss = "main/loss";
  /// The full key of the loss on held-out data.
  std::string validation_loss = "validation/loss";
  /// The full key of the learning rate, from which rules recognise a warm-up or a decay.
  std::string learning_rate = "main/lr";
  /// The loss spikes if its logarithm jumps by more than this many standard deviations.
  double loss_spike = 8;
  /// How many times a layer's output may grow while the loss stays the same.
  double growing_activation = 50;
  /// The share of a 16-bit weight's updates that rounding may lose.
  double lost_updates = 0.5;
  /// How many times the norm of the gradients may grow while each is much like the last.
  double gradients_not_cleared = 3;
  /// The share of a gradient that may be zero while its other values are close to underflowing.
  double gradient_underflow = 0.05;
};

/// Which rules a Diagnosis applies, and with what limits.
struct DiagnosisOptions {
  /// Only the built-in rules read these.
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
  /// Takes over the rules' state. The source may then only be destroyed.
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

  /// Saves or restores the rules' state, so that a resumed run gets the findings of an unbroken one.
  void serialize(const Serializer& fields);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

namespace detail::health {
/// A line for each rule, in the order of their first findings. Several findings of one rule give
/// `lost-updates in 46 tensors, first "fc.weight" from iteration 1: ...`.
SPOTTER_API std::vector<std::string> group_findings(std::span<const Finding> findings);
}  // namespace detail::health

}  // namespace spotter
