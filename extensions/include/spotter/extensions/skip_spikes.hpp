#pragma once

#include <optional>
#include <spotter/training/extension.hpp>
#include <string>
#include <vector>

namespace spotter {

/// What SkipSpikes takes for a spike, and when it gives up.
struct SkipSpikesOptions {
  /// A spike is more than this many standard deviations above the mean of the last `window` steps that were not
  /// skipped.
  double deviations = 6;
  /// How many steps that mean and deviation cover.
  std::int64_t window = 128;
  /// After this many skips in a row it gives a finding, and takes the new level as normal.
  std::int64_t most_in_a_row = 10;
  /// The loss is judged in the steps that report it before they call Context::before_update(). The ranks' losses
  /// count by their ReportOptions::weight.
  std::string loss = "main/loss";
};

/// Skips each update whose loss or gradient norm is a spike or is not finite, and reports the number so far as
/// "skip_spikes/skipped". It knows a spike once it has seen 16 steps, or `window` if that is fewer. All ranks decide
/// alike. On a GPU it waits in every step.
class SPOTTER_API SkipSpikes final : public Extension {
 public:
  /// Throws ArgumentError for an option out of range.
  explicit SkipSpikes(SkipSpikesOptions options = {});

  /// What the gradients are multiplied by at before_update(). An overflow under a loss scale is skipped, but not
  /// counted.
  void set_loss_scale(double scale);

  [[nodiscard]] ExtensionOptions defaults() const override;
  void initialize(Context& context) override;
  void before_update(Context& context) override;
  void run(Context& context) override;
  void serialize(const Serializer& fields) override;

 private:
  /// What before_update() leaves for run().
  struct Step {
    std::int64_t iteration = -1;
    std::optional<double> loss{};
    std::optional<double> norm{};
    /// The quantity that spiked, if any.
    std::string cause{};

    void serialize(const Serializer& fields);
  };

  [[nodiscard]] bool is_spike(const std::optional<double>& value, const std::vector<double>& recent) const;
  void remember(const std::optional<double>& value, std::vector<double>& recent) const;
  /// Counts the step or remembers it. Returns whether it is the last of too many skips.
  bool settle(const Step& step);

  SkipSpikesOptions options_;
  std::optional<double> loss_scale_;
  Step step_;
  std::vector<double> losses_, norms_;
  std::int64_t skipped_ = 0, in_a_row_ = 0, first_in_row_ = 0;
  bool before_update_seen_ = false;
};

}  // namespace spotter
