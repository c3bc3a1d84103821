#pragma once

#include <chrono>
#include <functional>
#include <spotter/training/trigger.hpp>
#include <string_view>
#include <vector>

namespace spotter {

/// Fires in each step that passes a multiple of `period` in training time: once, however long the step took.
SPOTTER_API Trigger every(std::chrono::duration<double> period);

/// Fires in every step from the one that reaches `limit`. It is the usual stop condition.
SPOTTER_API Trigger after(Interval limit);

/// The same for training time, which a resume carries over.
SPOTTER_API Trigger after(std::chrono::duration<double> limit);

/// Fires in each step that reaches or passes one of the points, given in any order. A point of zero never fires.
SPOTTER_API Trigger manual_schedule(std::vector<Interval> points);

/// Fires in the step that reaches the run's planned length; never, if that is unknown.
SPOTTER_API Trigger at_end();

/// Whether once() starts afresh on a resume.
struct OnceOptions {
  /// Also fire in the first step after each resume.
  bool call_on_resume = false;
};

/// Fires the first time it is asked.
SPOTTER_API Trigger once(OnceOptions options = {});

/// Fires when `predicate` is true. What the predicate itself remembers is not saved; a TriggerRule can save state.
SPOTTER_API Trigger when(std::function<bool(const Context&)> predicate);

/// Fires when any of the triggers does. Each is asked in every step.
SPOTTER_API Trigger any_of(std::vector<Trigger> triggers);

/// Fires at each `check` where the weighted mean of `key` since the last check is `better` than the best so far. The
/// first mean is the best so far, but NaN never is. A check waits for the values. It is passed over if there are
/// none, and throws ArgumentError if there never were any. For an Evaluator's metrics, give each_report() as `check`.
SPOTTER_API Trigger best_value(std::string_view key, std::function<bool(double mean, double best)> better,
                               Interval check = epochs(1));

/// best_value() for a strictly smaller mean.
SPOTTER_API Trigger min_value(std::string_view key, Interval check = epochs(1));

/// best_value() for a strictly greater mean.
SPOTTER_API Trigger max_value(std::string_view key, Interval check = epochs(1));

/// Which way a metric improves.
enum class Direction : std::uint8_t { minimize, maximize };

/// How long early_stopping() waits for an improvement.
struct EarlyStoppingOptions {
  /// The metric is averaged over this much training, and then compared.
  Interval check = epochs(1);
  /// Checks in a row without improvement that end the run. 0 acts as 1.
  std::int64_t patience = 3;
  /// A mean improves only if it beats the best by more than this.
  double min_delta = 0;
};

/// Fires once the mean of `key`, taken as by best_value(), has stopped improving. It sets no limit of its own: join
/// it to one with any_of().
SPOTTER_API Trigger early_stopping(std::string_view key, Direction direction, EarlyStoppingOptions options = {});

}  // namespace spotter
