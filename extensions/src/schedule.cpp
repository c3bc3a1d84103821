#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <spotter/extensions/schedule.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/notice.hpp>
#include <spotter/runtime/text.hpp>
#include <utility>

#include "hyperparameter.hpp"

namespace spotter {

using namespace detail::extensions;

namespace {

template <class Number>
void expect_at_least(int least, Number number, std::string_view what) {
  if (!(number >= least)) throw ArgumentError{fmt::format("{} must be at least {}, but is {}.", what, least, number)};
}

double fraction(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// For a formula of t and `init`: chooses that, and counts t from the end of the delay.
Schedule::Formula shifted(std::string name, ShiftOptions options, std::function<double(std::int64_t, double)> formula) {
  expect_at_least(0, options.delay, "Schedule: the delay");
  return [name = std::move(name), options, formula = std::move(formula)](std::int64_t t, double initial) {
    if (t == 0 && initial == 0 && !options.init)
      notice(fmt::format("Schedule of {}: the model's value is 0, so it starts from 0. Give it an `init`.",
                         in_quotes(name)));
    return formula(std::max<std::int64_t>(t - options.delay, 0), options.init.value_or(initial));
  };
}

/// Allows for a model that keeps its hyperparameters in float32.
bool differ(double a, double b) { return std::abs(a - b) > 1e-6 * std::max(std::abs(a), std::abs(b)); }

/// init · factor(t), held at the target once it has passed that. `grows` is the factor's direction.
Schedule::Formula scaled(std::string name, ShiftOptions options, bool grows,
                         std::function<double(std::int64_t)> factor) {
  return shifted(std::move(name), options, [options, grows, factor = std::move(factor)](std::int64_t t, double init) {
    const double value = init * factor(t);
    if (!options.target) return value;
    const bool rises = grows == (init >= 0);
    return rises ? std::min(value, *options.target) : std::max(value, *options.target);
  });
}

}  // namespace

Schedule::Schedule(std::string hyperparameter, Formula formula)
    : hyperparameter_{std::move(hyperparameter)}, formula_{std::move(formula)} {
  if (!formula_) throw ArgumentError{fmt::format("Schedule of {}: the formula is empty.", in_quotes(hyperparameter_))};
}

void Schedule::initialize(Context& context) {
  const double current = read_hyperparameter(context, hyperparameter_, "Schedule");
  // A resume brings back the hyperparameter itself, which another extension may have set since this one last did.
  if (started_) return;
  started_ = true;
  initial_ = current;
  apply(context);
}

void Schedule::run(Context& context) {
  ++calls_;
  apply(context);
}

void Schedule::serialize(const Serializer& fields) {
  fields("calls", calls_);
  fields("initial", initial_);
  fields("started", started_);
}

void Schedule::apply(Context& context) {
  const std::optional<double> value = formula_(calls_, initial_);
  if (!value && context.job().index == 0) notice_jump();
  if (!value) return;
  if (!std::isfinite(*value)) {
    throw ArgumentError{fmt::format("Schedule of {}: the value at t = {} is {}. Check the arguments, or give a target.",
                                    in_quotes(hyperparameter_), calls_, *value)};
  }
  const double current = read_hyperparameter(context, hyperparameter_, "Schedule");
  if (last_set_ && differ(current, *last_set_)) last_replaced_ = current;
  context.set_hyperparameter(hyperparameter_, *value);
  last_set_ = value;
}

void Schedule::notice_jump() {
  const std::optional<double> own = std::exchange(last_set_, {});
  const std::optional<double> other = std::exchange(last_replaced_, {});
  if (!own || !other || !differ(*own, *other)) return;
  notice(fmt::format(
      "Schedule of {}: it ends at {:.3g}, but the schedule that it overrode has moved on to {:.3g}, so the "
      "value jumps. "
      "Give that one {{.delay = {}}} to start it after the warm-up, or less if its trigger fires less often.",
      in_quotes(hyperparameter_), *own, *other, calls_ - 1));
}

ExponentialShift::ExponentialShift(std::string hyperparameter, double rate, ShiftOptions options)
    : Schedule{hyperparameter, scaled(std::move(hyperparameter), options, rate > 1,
                                      [=](std::int64_t t) { return std::pow(rate, t); })} {
  expect_at_least(0, rate, "ExponentialShift: the rate");
}

StepShift::StepShift(std::string hyperparameter, double gamma, std::int64_t step, ShiftOptions options)
    : Schedule{hyperparameter, scaled(std::move(hyperparameter), options, gamma > 1, [=](std::int64_t t) {
                 const std::int64_t whole_steps = t / step;
                 return std::pow(gamma, whole_steps);
               })} {
  expect_at_least(0, gamma, "StepShift: gamma");
  expect_at_least(1, step, "StepShift: the step");
}

MultistepShift::MultistepShift(std::string hyperparameter, double gamma, std::vector<std::int64_t> milestones,
                               ShiftOptions options)
    : Schedule{hyperparameter, scaled(std::move(hyperparameter), options, gamma > 1,
                                      [gamma, points = std::move(milestones)](std::int64_t t) {
                                        return std::pow(gamma, std::count_if(points.begin(), points.end(),
                                                                             [t](auto at) { return at <= t; }));
                                      })} {
  expect_at_least(0, gamma, "MultistepShift: gamma");
}

PolynomialShift::PolynomialShift(std::string hyperparameter, double rate, std::int64_t max_count, ShiftOptions options)
    : Schedule{hyperparameter, scaled(std::move(hyperparameter), options, rate < 0, [=](std::int64_t t) {
                 return std::pow(std::max(1 - fraction(t, max_count), 0.0), rate);
               })} {
  expect_at_least(1, max_count, "PolynomialShift: max_count");
}

InverseShift::InverseShift(std::string hyperparameter, double gamma, double power, ShiftOptions options)
    : Schedule{hyperparameter, scaled(std::move(hyperparameter), options, power < 0, [=](std::int64_t t) {
                 return std::pow(1 + gamma * static_cast<double>(t), -power);
               })} {
  expect_at_least(0, gamma, "InverseShift: gamma");
}

LinearShift::LinearShift(std::string hyperparameter, std::pair<double, double> values,
                         std::pair<std::int64_t, std::int64_t> times)
    : Schedule{std::move(hyperparameter), [=](std::int64_t t, double /*initial*/) {
                 if (t <= times.first) return values.first;
                 if (t >= times.second) return values.second;
                 return std::lerp(values.first, values.second, fraction(t - times.first, times.second - times.first));
               }} {
  if (times.second < times.first) {
    throw ArgumentError{fmt::format("LinearShift: the times {} and {} are not in order.", times.first, times.second)};
  }
}

WarmupShift::WarmupShift(std::string hyperparameter, std::optional<double> start, std::int64_t length,
                         std::optional<double> end)
    : Schedule{std::move(hyperparameter), [=](std::int64_t t, double initial) -> std::optional<double> {
                 if (t > length) return std::nullopt;
                 return std::lerp(start.value_or(initial), end.value_or(initial),
                                  t == length ? 1 : fraction(t, length));
               }} {
  expect_at_least(0, length, "WarmupShift: the length");
}

CosineDecay::CosineDecay(std::string hyperparameter, std::int64_t length, ShiftOptions options)
    : Schedule{hyperparameter, shifted(std::move(hyperparameter), options, [=](std::int64_t t, double init) {
                 const double remaining = (1 + std::cos(std::numbers::pi * fraction(std::min(t, length), length))) / 2;
                 return std::lerp(options.target.value_or(0), init, remaining);
               })} {
  expect_at_least(1, length, "CosineDecay: the length");
}

}  // namespace spotter
