#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spotter/runtime/text.hpp>
#include <spotter/training/column.hpp>

#include <algorithm>
#include <cmath>
#include <spotter/extensions/fail_on_non_number.hpp>
#include <utility>

namespace spotter {
namespace {

/// A divergence reaches every tensor within a step, and a list of them all would hide the rest of the message.
constexpr int most_named_tensors = 3;

Statistics count_non_numbers(Context& context, Attribute attribute) {
  return context.statistics(attribute, {Statistic::nans, Statistic::posinfs, Statistic::neginfs});
}

/// Adds to `findings` the key, if its value is not all finite. Blocks.
void describe(const std::string& key, const Value& value, std::vector<std::string>& findings) {
  const std::vector<double> numbers = value.to_host();
  const auto bad = std::find_if(numbers.begin(), numbers.end(), [](double number) { return !std::isfinite(number); });
  if (bad == numbers.end()) return;
  const char* kind = std::isnan(*bad) ? "NaN" : "infinite";
  findings.push_back(fmt::format("{}{} is {}", numbers.size() == 1 ? "" : "part of ", in_quotes(key), kind));
}

/// Adds to `findings` the tensors that are not all finite. Blocks.
void describe(std::string_view attribute, const Statistics& counts, const Context& context,
              std::vector<std::string>& findings) {
  const std::vector<TensorStatistics> tensors = counts.to_host();
  std::optional<std::vector<Parameter>> parameters;
  int found = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::int64_t infinite = tensors[i].posinfs + tensors[i].neginfs;
    if (tensors[i].nans + infinite == 0) continue;
    const std::string name = counts[Statistic::nans].axes().front()->labels[i];
    const auto is_this_buffer = [&](const Parameter& one) { return !one.trained && one.name == name; };
    if (!parameters) parameters = context.parameters();
    if (tensors[i].nans == 0 && std::ranges::any_of(*parameters, is_this_buffer)) continue;
    if (++found > most_named_tensors) continue;
    findings.push_back(fmt::format("the {} of {} has {} NaN and {} infinite values", attribute, in_quotes(name),
                                   tensors[i].nans, infinite));
  }
  if (found > most_named_tensors) findings.back() += fmt::format(" (and that of {} more)", found - most_named_tensors);
}

}  // namespace

FailOnNonNumber::FailOnNonNumber(FailOnNonNumberOptions options) : options_{std::move(options)} {
  if (options_.checks_per_wait < 1) {
    throw ArgumentError{
        fmt::format("FailOnNonNumber: checks_per_wait must be at least 1, but is {}.", options_.checks_per_wait)};
  }
}

// Gradients are looked at here because clipping may spread a NaN or hide an infinity, and a loop may clear them.
void FailOnNonNumber::before_update(Context& context) {
  if (!options_.grad || !context.due()) return;
  current_ = {.iteration = context.progress().iteration, .grad = count_non_numbers(context, Attribute::grad)};
}

void FailOnNonNumber::run(Context& context) {
  Check check = std::exchange(current_, {});
  if (check.iteration != context.progress().iteration) check = {.iteration = context.progress().iteration};

  for (const Observation::Entry& entry : context.observation()) {
    if (matches_key(options_.keys, entry.key)) check.values.emplace_back(entry.key, entry.value);
  }
  if (options_.grad && !check.grad) check.grad = count_non_numbers(context, Attribute::grad);
  if (options_.data) check.data = count_non_numbers(context, Attribute::data);
  waiting_.push_back(std::move(check));

  if (context.stream().device().is_cpu() || std::ssize(waiting_) >= options_.checks_per_wait) examine(context);
}

void FailOnNonNumber::on_error(Context& /*context*/, std::exception_ptr /*error*/) { waiting_.clear(); }

void FailOnNonNumber::on_stop(Context& context) { examine(context); }

// A snapshot of weights that are already ruined could push the last good one out.
void FailOnNonNumber::before_save(Context& context) { examine(context); }

void FailOnNonNumber::examine(const Context& context) {
  std::vector<Check> checks = std::exchange(waiting_, {});
  std::optional<NonNumberError> earliest;
  // Newest first: once that has arrived, so have all the others.
  for (; !checks.empty(); checks.pop_back()) {
    const Check* const check = &checks.back();
    if (check->data) (*check->data)[Statistic::nans].wait();
    std::vector<std::string> findings;
    for (const auto& [key, value] : check->values) describe(key, value, findings);
    if (check->grad) describe("gradient", *check->grad, context, findings);
    if (check->data) describe("data", *check->data, context, findings);
    if (findings.empty()) continue;
    earliest.emplace(fmt::format("FailOnNonNumber: at iteration {}, {}.", check->iteration, fmt::join(findings, "; ")),
                     check->iteration);
  }
  if (earliest) throw NonNumberError{*earliest};
}

}  // namespace spotter
