#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <spotter/training/extension.hpp>
#include <string>
#include <utility>
#include <vector>

namespace spotter {

/// Sets one hyperparameter, such as "lr", from a formula of t, the number of times that its trigger has fired.
/// t = 0 applies before the first step, and each later value to the next update.
class SPOTTER_API Schedule : public Extension {
 public:
  /// `initial` is the hyperparameter's value before the schedule first set it. No result leaves the value alone.
  using Formula = std::function<std::optional<double>(std::int64_t t, double initial)>;

  /// The name is one of Model::hyperparameters(). Throws ArgumentError if the formula is empty.
  Schedule(std::string hyperparameter, Formula formula);

  /// Throws ArgumentError if the model has no such hyperparameter.
  void initialize(Context& context) override;
  void run(Context& context) override;
  void serialize(const Serializer& fields) override;

 private:
  void apply(Context& context);
  void notice_jump();

  std::string hyperparameter_;
  Formula formula_;
  std::int64_t calls_ = 0;
  double initial_ = 0;
  bool started_ = false;
  /// The value that it set last, and the last one from elsewhere that it replaced. Only for the notice.
  std::optional<double> last_set_, last_replaced_;
};

/// Where a schedule starts and where it stops.
struct ShiftOptions {
  /// The value at t = 0; by default the optimizer's own.
  std::optional<double> init{};
  /// The value goes no further than this.
  std::optional<double> target{};
  /// The value stays at `init` until t = delay, and the formula's t counts from there. Give the length of a warm-up.
  std::int64_t delay = 0;
};

/// init · rate^t
class SPOTTER_API ExponentialShift final : public Schedule {
 public:
  /// Throws ArgumentError for a negative rate.
  ExponentialShift(std::string hyperparameter, double rate, ShiftOptions options = {});
};

/// init · gamma^floor(t / step)
class SPOTTER_API StepShift final : public Schedule {
 public:
  /// Throws ArgumentError for a negative gamma, or a step below 1.
  StepShift(std::string hyperparameter, double gamma, std::int64_t step, ShiftOptions options = {});
};

/// init · gamma^(the number of milestones ≤ t)
class SPOTTER_API MultistepShift final : public Schedule {
 public:
  /// The milestones are values of t. Throws ArgumentError for a negative gamma.
  MultistepShift(std::string hyperparameter, double gamma, std::vector<std::int64_t> milestones,
                 ShiftOptions options = {});
};

/// init · max(1 − t / max_count, 0)^rate
class SPOTTER_API PolynomialShift final : public Schedule {
 public:
  /// Throws ArgumentError if `max_count` is below 1.
  PolynomialShift(std::string hyperparameter, double rate, std::int64_t max_count, ShiftOptions options = {});
};

/// init · (1 + gamma · t)^−power
class SPOTTER_API InverseShift final : public Schedule {
 public:
  /// Throws ArgumentError for a negative gamma.
  InverseShift(std::string hyperparameter, double gamma, double power, ShiftOptions options = {});
};

/// The first value up to the first time, the second from the second time on, and a straight line between.
class SPOTTER_API LinearShift final : public Schedule {
 public:
  /// The times are values of t. Throws ArgumentError if they are not in order.
  LinearShift(std::string hyperparameter, std::pair<double, double> values,
              std::pair<std::int64_t, std::int64_t> times);
};

/// A straight line from `start` to `end` at t = length; either is by default the optimizer's own value. After that
/// it sets nothing, so a decay takes over. Give that a `delay` of `length`, or the value jumps.
class SPOTTER_API WarmupShift final : public Schedule {
 public:
  /// Throws ArgumentError for a negative length.
  WarmupShift(std::string hyperparameter, std::optional<double> start, std::int64_t length,
              std::optional<double> end = {});

  /// It runs after the other schedules, so that it wins while it lasts and they do not start from its value.
  [[nodiscard]] ExtensionOptions defaults() const override { return {.priority = priority::reader - 1}; }
};

/// Half a cosine wave from init down to target (by default 0) at t = length, where it stays.
class SPOTTER_API CosineDecay final : public Schedule {
 public:
  /// `length` counts firings of the trigger, from ShiftOptions::delay on.
  CosineDecay(std::string hyperparameter, std::int64_t length, ShiftOptions options = {});
};

}  // namespace spotter
