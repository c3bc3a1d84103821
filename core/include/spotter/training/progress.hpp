#pragma once

#include <cstdint>
#include <spotter/runtime/api.hpp>

namespace spotter {

/// How far a run has come.
struct Progress {
  /// Counts from 1; 0 before the first step.
  std::int64_t iteration = 0;
  /// Training examples used so far.
  std::int64_t examples = 0;
  /// Examples in one epoch; 0 if the run has no epochs.
  std::int64_t epoch_size = 0;
  /// Seconds of training, carried over a resume.
  double elapsed_time = 0;

  /// Epochs so far, with their fraction; 0 if the run has no epochs.
  [[nodiscard]] double epoch() const {
    return epoch_size > 0 ? static_cast<double>(examples) / static_cast<double>(epoch_size) : 0;
  }
};

/// A length of training, in iterations or in an exact fraction of epochs. Measuring epochs against a run that has
/// none throws ArgumentError.
class SPOTTER_API Interval {
 public:
  /// What a length counts. `reports` is only for each_report().
  enum class Unit : std::uint8_t { iterations, epochs, reports };

  /// Throws ArgumentError for a negative length. Zero is a valid limit, but no period.
  Interval(Unit unit, std::int64_t numerator, std::int64_t denominator = 1);

  /// What length() counts.
  [[nodiscard]] Unit unit() const { return unit_; }

  /// The length in its unit.
  [[nodiscard]] double length() const { return static_cast<double>(numerator_) / static_cast<double>(denominator_); }

  /// Whether the run has come at least this far.
  [[nodiscard]] bool reached(const Progress& progress) const;

  /// Whether a multiple of this period lies in (before, after].
  [[nodiscard]] bool crossed(const Progress& before, const Progress& after) const;

 private:
  Unit unit_;
  std::int64_t numerator_;
  std::int64_t denominator_;
};

/// That many steps. Throws ArgumentError for a negative count.
SPOTTER_API Interval iterations(std::int64_t count);

/// `count` is read as the simplest fraction that rounds to it, so 0.1 is exactly a tenth and 1.0 / 3 a third.
SPOTTER_API Interval epochs(double count);

/// Only for the `check` of a trigger that follows a key: compare each reported value by itself, in its own step.
SPOTTER_API Interval each_report();

}  // namespace spotter
