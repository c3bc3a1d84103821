#pragma once

#include <functional>
#include <memory>
#include <span>
#include <spotter/statistics/options.hpp>
#include <spotter/training/extension.hpp>
#include <string>
#include <vector>

namespace spotter {

/// A statistic of the user's own: one number for each tensor. Its function is called on the training thread.
class SPOTTER_API CustomStatistic {
 public:
  /// Gets the tensor in place, as stored, and the stream to queue work on. It may return a pending value.
  using DeviceFunction = std::function<Value(const TensorView& tensor, const Stream& stream)>;

  /// Gets a copy of the elements in row-major order, divided by the loss scale if they are a gradient's. On a GPU,
  /// training waits for that copy.
  using HostFunction = std::function<double(std::span<const double> values)>;

  /// A statistic that is computed where the tensor lies. Throws ArgumentError if the function is empty.
  CustomStatistic(std::string name, DeviceFunction function);
  /// A statistic that is computed from a copy on the host. Throws ArgumentError if the function is empty.
  CustomStatistic(std::string name, HostFunction function);

  /// The last part of its keys, as in "parameters/grad/NAME".
  [[nodiscard]] const std::string& name() const { return name_; }

  /// The statistic of one tensor. Throws ArgumentError if the function gives anything but a single number.
  [[nodiscard]] Value operator()(const TensorView& tensor, double divisor = 1) const;

 private:
  std::string name_;
  DeviceFunction on_device_;
  HostFunction on_host_;
};

/// Which tensors a ParameterStatistics measures, how, and at what point of a step.
struct ParameterStatisticsOptions {
  /// Measure the weights.
  bool data = true;
  /// Measure the gradients.
  bool grad = true;
  /// Measure the step's change of the weights. It costs a copy of the watched parameters in each sampled step.
  bool update = false;

  /// What to compute of each tensor. Asking for less costs less.
  std::vector<Statistic> statistics = default_statistics();
  /// From 0 to 100, as in StatisticsOptions::percentiles.
  std::vector<double> percentiles = StatisticsOptions{}.percentiles;
  /// For a percentile that falls between two values.
  Interpolation interpolation = Interpolation::linear;
  /// The number of bins of Statistic::histogram, from 1 to 4,096.
  int bins = StatisticsOptions{}.bins;

  /// Statistics of your own, reported beside the built-in ones.
  std::vector<CustomStatistic> custom{};

  /// Shell patterns for the whole names of the parameters to watch, such as "l1/*". `*` also matches slashes. Empty
  /// means all.
  std::vector<std::string> include{};
  /// Patterns for parameters to leave out, even if `include` matches them.
  std::vector<std::string> exclude{};

  /// Sample data and gradients at Context::before_update(), ahead of clipping and decay, instead of after the update.
  bool before_update = false;

  /// What the gradients are still multiplied by when they are sampled. Their statistics are divided by it.
  double loss_scale = 1;

  /// For each of these types, also report every tensor's PrecisionRisk as stored, as "grad/float16/underflow" and so
  /// on.
  std::vector<DType> low_precision{};

  /// Also watch the tensors of Model::optimizer_state(), as further groups such as "exp_avg".
  bool optimizer_state = false;

  /// Also summarise the absmax and the RMS of each tensor's channels, which are the slices of its first dimension.
  bool channels = false;
};

/// Reports exact statistics of every parameter, as the tables "parameters/data/mean", "parameters/grad/l2" and so on.
/// It samples when its trigger fires, by default in every step, and does not wait for a GPU.
class SPOTTER_API ParameterStatistics final : public Extension {
 public:
  /// Throws ArgumentError for an option out of range, or a custom name that is taken.
  explicit ParameterStatistics(ParameterStatisticsOptions options = {});
  /// Moves it, as `extend` does. The source may then only be destroyed.
  ParameterStatistics(ParameterStatistics&&) noexcept;
  ~ParameterStatistics() override;

  /// For a loss scale that changes during training. Applies from the next sample on.
  void set_loss_scale(double scale);

  [[nodiscard]] ExtensionOptions defaults() const override;
  void initialize(Context& context) override;
  void before_update(Context& context) override;
  void run(Context& context) override;
  void serialize(const Serializer& fields) override;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
