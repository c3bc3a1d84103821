// Triggers that follow a reported value.

#include <algorithm>
#include <cmath>
#include <limits>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/notice.hpp>
#include <spotter/training/summary.hpp>
#include <spotter/training/triggers.hpp>
#include <utility>

#include "support/text.hpp"
#include "training/keys.hpp"

namespace spotter {
namespace {

using Better = std::function<bool(double mean, double best)>;

/// Compares the mean of one key over each window with the best so far. Fires at each improvement.
class BestValue : public TriggerRule {
 public:
  /// `kind` names the rule in messages and in its saved state.
  BestValue(std::string kind, std::string_view key, Better better, Interval check)
      : kind_{std::move(kind)}, better_{std::move(better)}, check_{check} {
    detail::training::expand_key({}, key, key_);
    if (!better_) throw ArgumentError{fmt::format("{}: the comparison is empty.", kind_)};
    if (check.length() == 0) throw ArgumentError{fmt::format("{}: `check` is zero. Give a positive period.", kind_)};
    if (at_each_report() && check.length() != 1)
      throw ArgumentError{kind_ + ": to check at reports, give each_report()."};
  }

  bool fires(const Context& context) override { return check_window(context) && misses_ == 0; }

  [[nodiscard]] bool may_fire(const Context& context) const override {
    return at_each_report() || check_.crossed(context.previous(), context.progress());
  }

  void serialize(const Serializer& all) override {
    // The best of another key, or in another direction, says nothing about this one.
    const std::string name = kind_ + '/' + key_;
    if (!all.saving() && !all.contains(name)) return;
    const Serializer fields = all.child(name);
    window_.serialize(fields.child("window"));
    fields("best", best_);
    fields("misses", misses_);
  }

 protected:
  /// Adds this step's value. At the end of a window with values, compares it with the best and returns true.
  bool check_window(const Context& context) {
    const Observation::Entry* const entry = context.observation().find(key_);
    noticed_ |= context.job().index > 0;
    at_each_report() ? window_.clear() : notice_own_period(entry != nullptr);
    if (entry != nullptr) {
      if (entry->value.size() != 1) {
        throw ArgumentError{fmt::format("{}: {} has shape {}. Follow a key that is a single number.", kind_,
                                        in_quotes(key_), to_string(entry->value.shape()))};
      }
      window_.add(entry->value, entry->options.weight);
    }
    if (!may_fire(context)) return false;
    if (window_.empty()) {
      if (!std::isnan(best_) || misses_ > 0) return false;
      if (!at_each_report()) refuse_missing_key(context);
      // A run without a length may be waiting for this very trigger to end it.
      constexpr std::int64_t long_enough = 100'000;
      const bool overdue = context.length() ? context.length()->reached(context.progress())
                                            : context.progress().iteration >= long_enough;
      if (overdue && !std::exchange(noticed_, true))
        notice(fmt::format("{}: nothing has reported {} ahead of this trigger in the whole run so far.", kind_,
                           in_quotes(key_)));
      return false;
    }
    const double mean = window_.mean().item();
    window_.clear();
    const bool improved = !std::isnan(mean) && (std::isnan(best_) || better_(mean, best_));
    if (improved) best_ = mean;
    misses_ = improved ? 0 : misses_ + 1;
    return true;
  }

  /// Checks in a row without improvement.
  [[nodiscard]] std::int64_t misses() const { return misses_; }

 private:
  [[nodiscard]] bool at_each_report() const { return check_.unit() == Interval::Unit::reports; }

  /// A key with a period of its own is that of an evaluation, and its mean over a window describes no one model.
  void notice_own_period(bool reported) {
    const bool lone_report = !reported && last_two_steps_ == std::pair{false, true} && !window_.empty();
    last_two_steps_ = {last_two_steps_.second, reported};
    if (!lone_report || std::exchange(noticed_, true)) return;
    notice(fmt::format(
        "{}: {} is reported between checks, so this trigger acts on a mean, and later than the values were measured. "
        "Give each_report() as its `check` to compare each value in its own step.",
        kind_, in_quotes(key_)));
  }

  [[noreturn]] void refuse_missing_key(const Context& context) const {
    constexpr int most_listed = 12;
    std::string keys;
    int count = 0;
    for (const auto& entry : context.observation()) {
      if (entry.value.size() != 1) continue;
      if (++count <= most_listed) keys += (keys.empty() ? "" : ", ") + in_quotes(entry.key);
    }
    throw ArgumentError{fmt::format(
        "{}: nothing has reported {} by the check at iteration {}, which has {}{}. Mend the key, make `check` as long "
        "as the key's own period, or give what reports it a higher priority.",
        kind_, in_quotes(key_), context.progress().iteration, count == 0 ? "no numbers" : keys,
        count > most_listed ? " and more" : "")};
  }

  std::string kind_;
  std::string key_;
  Better better_;
  Interval check_;
  Summary window_;
  double best_ = std::numeric_limits<double>::quiet_NaN();
  std::int64_t misses_ = 0;
  /// Whether each had the key. The first value says nothing about a period.
  std::pair<bool, bool> last_two_steps_{true, true};
  bool noticed_ = false;
};

class EarlyStopping final : public BestValue {
 public:
  EarlyStopping(BestValue best, std::int64_t patience)
      : BestValue{std::move(best)}, patience_{std::max<std::int64_t>(patience, 1)} {}

  bool fires(const Context& context) override { return check_window(context) && misses() >= patience_; }
  [[nodiscard]] bool ended(const Context& /*context*/, bool /*fired*/) const override { return misses() >= patience_; }

 private:
  std::int64_t patience_;
};

}  // namespace

Trigger best_value(std::string_view key, std::function<bool(double mean, double best)> better, Interval check) {
  return BestValue{"best_value", key, std::move(better), check};
}

Trigger min_value(std::string_view key, Interval check) { return BestValue{"min_value", key, std::less{}, check}; }

Trigger max_value(std::string_view key, Interval check) { return BestValue{"max_value", key, std::greater{}, check}; }

Trigger early_stopping(std::string_view key, Direction direction, EarlyStoppingOptions options) {
  const double delta = options.min_delta;
  if (options.patience < 0 || !std::isfinite(delta) || delta < 0) {
    throw ArgumentError{fmt::format("early_stopping: patience is {} and min_delta {}. Both must be zero or more.",
                                    options.patience, delta)};
  }
  const bool down = direction == Direction::minimize;
  const auto better = [=](double mean, double best) { return down ? mean < best - delta : mean > best + delta; };
  return EarlyStopping{{down ? "early_stopping(minimize)" : "early_stopping(maximize)", key, better, options.check},
                       options.patience};
}

}  // namespace spotter
