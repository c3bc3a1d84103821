#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <ostream>
#include <spotter/extensions/diagnosis.hpp>
#include <spotter/training/extension.hpp>

namespace spotter {

/// What a HealthCheck does after it has printed and recorded a finding: go on, end the run, or save it and end it.
enum class OnFinding : std::uint8_t { warn, stop, snapshot_and_stop };

/// What a HealthCheck looks for, and what it does about a finding.
struct HealthCheckOptions {
  /// By default training goes on.
  OnFinding action = OnFinding::warn;
  /// Where `snapshot_and_stop` saves the run, as finding_iter_N.h5.
  std::filesystem::path folder{};
  /// Thresholds, findings to ignore, and rules of your own.
  DiagnosisOptions diagnosis{};
  /// Where findings are printed; null is standard error. It must outlive the run.
  std::ostream* out = nullptr;
};

/// Applies a Diagnosis to what each step reported, and prints and reports the findings. It reads no tensor itself: its
/// rules see the losses, and the tables of whichever ParameterStatistics and ActivationStatistics are attached.
///
/// It also prints the findings of other extensions. A rule gets at most one line in 100 iterations, which counts the
/// tensors that it has named since its last.
///
/// On a GPU it looks at a step once its values have arrived. To stop, it looks 32 checks late instead, or when the run
/// is saved, so that the end does not depend on timing.
class SPOTTER_API HealthCheck final : public Extension {
 public:
  /// Throws ArgumentError for `snapshot_and_stop` without a folder.
  explicit HealthCheck(HealthCheckOptions options = {});

  /// Those of its own rules, since the run started or resumed.
  [[nodiscard]] const std::vector<Finding>& findings() const { return findings_; }

  [[nodiscard]] ExtensionOptions defaults() const override;
  void initialize(Context& context) override;
  void run(Context& context) override;
  void on_finding(Context& context, const Finding& finding) override;
  void before_save(Context& context) override;
  void on_stop(Context& context) override;
  void on_error(Context& context, std::exception_ptr error) override;
  void finalize(Context& context) override;
  void serialize(const Serializer& fields) override;

 private:
  struct Step {
    std::int64_t iteration;
    std::vector<Observation::Entry> values{};
  };

  void take(const Context& context);
  void examine_oldest(Context& context);
  void examine_all(Context& context);
  void print(std::int64_t iteration, bool all = false);

  HealthCheckOptions options_;
  Diagnosis diagnosis_;
  std::deque<Step> waiting_;
  std::int64_t last_taken_ = -1;
  std::vector<Finding> findings_;
  std::vector<Finding> unprinted_;
  /// By rule, the iteration from which it may have another line.
  std::map<std::string, std::int64_t> quiet_until_;
};

}  // namespace spotter
