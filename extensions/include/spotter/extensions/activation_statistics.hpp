#pragma once

#include <memory>
#include <spotter/statistics/options.hpp>
#include <spotter/training/extension.hpp>
#include <string>
#include <vector>

namespace spotter {

/// Which taps an ActivationStatistics measures, and how.
struct ActivationStatisticsOptions {
  /// Measure each layer's output.
  bool output = true;
  /// Measure the gradient that flows into each output.
  bool grad = true;

  /// What to compute of each tensor. Asking for less costs less.
  std::vector<Statistic> statistics = default_statistics();
  /// From 0 to 100, as in StatisticsOptions::percentiles.
  std::vector<double> percentiles = StatisticsOptions{}.percentiles;
  /// For a percentile that falls between two values.
  Interpolation interpolation = Interpolation::linear;
  /// The number of bins of Statistic::histogram, from 1 to 4,096.
  int bins = StatisticsOptions{}.bins;
  /// Shell patterns for the whole names of the layers to measure. Empty means all.
  std::vector<std::string> include{};
  /// Patterns for layers to leave out, even if `include` matches them.
  std::vector<std::string> exclude{};
  /// For each of these types, also report every tensor's PrecisionRisk.
  std::vector<DType> low_precision{};

  /// Also summarise the absmax and the RMS of each tensor's units, which run along TapOptions::unit_dimension.
  bool channels = false;

  /// Cover all of a step's taps with one name, such as its micro-batches. See merge_statistic() for what can be merged.
  bool merge = false;
};

/// Reports exact statistics of a step's taps, as the tables "activations/output/mean", "activations/grad/l2" and so on.
/// "output/dead" is the share of a ReLU's units that are zero for the whole batch, and "output/saturated" that of Tanh
/// and Sigmoid outputs in the outer hundredth of their range on either side. Of two taps with one name the later
/// counts, but they are merged if `merge` is set or the earlier has a NaN or +inf. "batches" is the number of taps that
/// a row covers. It does not wait for a GPU, and in a job of several ranks it sees the examples of rank 0.
class SPOTTER_API ActivationStatistics final : public Extension {
 public:
  /// Throws ArgumentError for an option out of range.
  explicit ActivationStatistics(ActivationStatisticsOptions options = {});
  /// Moves it, as `extend` does. The source may then only be destroyed.
  ActivationStatistics(ActivationStatistics&&) noexcept;
  ~ActivationStatistics() override;

  [[nodiscard]] ExtensionOptions defaults() const override;
  void on_taps(Context& context, std::span<const Tap> taps) override;
  void run(Context& context) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
