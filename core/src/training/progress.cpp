#include <fmt/format.h>

#include <cmath>
#include <spotter/runtime/error.hpp>
#include <spotter/training/progress.hpp>
#include <utility>

namespace spotter {
namespace {

/// Holds the product of any two counts.
using Wide = __uint128_t;

constexpr double fewest_epochs = 1e-9;
constexpr double most_epochs = 1e15;

std::int64_t count_in(Interval::Unit unit, const Progress& progress) {
  return unit == Interval::Unit::iterations ? progress.iteration : progress.examples;
}

std::int64_t counts_per(Interval::Unit unit, const Progress& progress) {
  if (unit == Interval::Unit::iterations) return 1;
  if (unit == Interval::Unit::reports)
    throw ArgumentError{
        "each_report() is only the `check` of a trigger that follows a key. Give iterations or epochs."};
  if (progress.epoch_size <= 0) {
    throw ArgumentError{
        "Measuring an interval in epochs: this run has no epoch size. Give one (ManagerOptions::epoch_size or "
        "Updater::epoch_size), or count in iterations(n)."};
  }
  return progress.epoch_size;
}

}  // namespace

Interval::Interval(Unit unit, std::int64_t numerator, std::int64_t denominator)
    : unit_{unit}, numerator_{numerator}, denominator_{denominator} {
  if (numerator < 0) throw ArgumentError{fmt::format("Interval: the length {} is negative.", numerator)};
  if (denominator <= 0) throw ArgumentError{fmt::format("Interval: the denominator {} is not positive.", denominator)};
}

bool Interval::reached(const Progress& progress) const {
  return Wide(count_in(unit_, progress)) * denominator_ >= Wide(numerator_) * counts_per(unit_, progress);
}

bool Interval::crossed(const Progress& before, const Progress& after) const {
  if (numerator_ == 0) throw ArgumentError{"Interval: a period cannot be zero."};
  const Wide period = Wide(numerator_) * counts_per(unit_, after);
  const Wide from = Wide(count_in(unit_, before)) * denominator_;
  const Wide to = Wide(count_in(unit_, after)) * denominator_;
  return to - to % period > from;
}

Interval iterations(std::int64_t count) { return {Interval::Unit::iterations, count}; }

Interval each_report() { return {Interval::Unit::reports, 1}; }

Interval epochs(double count) {
  if (count == 0) return {Interval::Unit::epochs, 0};
  if (!(count >= fewest_epochs && count <= most_epochs)) {
    throw ArgumentError{fmt::format("epochs({}): give 0, or from {} to {}.", count, fewest_epochs, most_epochs)};
  }
  // `count` is exactly top / bottom. Euclid's algorithm on those gives ever closer fractions p / q.
  int exponent = 0;
  Wide top = static_cast<std::uint64_t>(std::ldexp(std::frexp(count, &exponent), 53));
  Wide bottom = Wide{1} << (53 - exponent);
  Wide p = 1, q = 0, last_p = 0, last_q = 1;
  do {
    const Wide whole = top / bottom;
    top = std::exchange(bottom, top % bottom);
    last_p = std::exchange(p, whole * p + last_p);
    last_q = std::exchange(q, whole * q + last_q);
  } while (bottom != 0 && static_cast<double>(static_cast<long double>(p) / static_cast<long double>(q)) != count);
  return {Interval::Unit::epochs, static_cast<std::int64_t>(p), static_cast<std::int64_t>(q)};
}

}  // namespace spotter
