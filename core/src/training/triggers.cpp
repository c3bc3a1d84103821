// Triggers that look at progress alone, and the ways to combine triggers. A rule with state keeps it under its own
// name and does without it, so that a resumed run may use another rule in its place.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <spotter/runtime/error.hpp>
#include <spotter/training/triggers.hpp>
#include <utility>

namespace spotter {
namespace {

using Test = std::function<bool(const Context&)>;

/// A rule that progress decides. It has no state, and knows its answer before the update.
template <class Decide>
class ProgressRule final : public TriggerRule {
 public:
  /// `over` tells whether a run with this stop condition is over.
  ProgressRule(Decide decide, Test over, std::optional<Interval> length = std::nullopt)
      : decide_{std::move(decide)}, over_{std::move(over)}, length_{length} {}

  bool fires(const Context& context) override { return decide_(context); }
  [[nodiscard]] bool may_fire(const Context& context) const override { return decide_(context); }
  [[nodiscard]] std::optional<Interval> length() const override { return length_; }
  [[nodiscard]] bool ended(const Context& context, bool /*fired*/) const override { return over_(context); }

 private:
  Decide decide_;
  Test over_;
  std::optional<Interval> length_;
};

auto reaches(Interval limit) {
  return [limit](const Context& context) { return limit.reached(context.progress()); };
}

auto reaches(std::chrono::duration<double> limit) {
  return [limit](const Context& context) { return context.progress().elapsed_time >= limit.count(); };
}

bool passes(const Interval& point, const Context& context) {
  return point.reached(context.progress()) && !point.reached(context.previous());
}

class Once final : public TriggerRule {
 public:
  explicit Once(OnceOptions options) : options_{options} {}

  bool fires(const Context& /*context*/) override { return !std::exchange(fired_, true); }
  [[nodiscard]] bool may_fire(const Context& /*context*/) const override { return !fired_; }

  void serialize(const Serializer& fields) override {
    if (fields.saving() || (fields.contains("once") && !options_.call_on_resume)) fields("once", fired_);
  }

 private:
  OnceOptions options_;
  bool fired_ = false;
};

class When final : public TriggerRule {
 public:
  explicit When(Test predicate) : predicate_{std::move(predicate)} {}

  bool fires(const Context& context) override { return predicate_(context); }

 private:
  Test predicate_;
};

class AnyOf final : public TriggerRule {
 public:
  explicit AnyOf(std::vector<Trigger> triggers) {
    for (Trigger& trigger : triggers) members_.push_back({std::move(trigger)});
  }

  bool fires(const Context& context) override {
    for (Member& member : members_) member.fired = member.trigger->fires(context);
    return std::ranges::any_of(members_, &Member::fired);
  }

  [[nodiscard]] bool may_fire(const Context& context) const override {
    return std::ranges::any_of(members_, [&](const Member& member) { return member.trigger->may_fire(context); });
  }

  /// Iterations and epochs cannot be compared beforehand, so the first unit given is the one that counts.
  [[nodiscard]] std::optional<Interval> length() const override {
    std::optional<Interval> least;
    for (const Member& member : members_) {
      const std::optional<Interval> own = member.trigger->length();
      if (own && (!least || (own->unit() == least->unit() && own->length() < least->length()))) least = own;
    }
    return least;
  }

  [[nodiscard]] bool ended(const Context& context, bool /*fired*/) const override {
    return std::ranges::any_of(members_,
                               [&](const Member& member) { return member.trigger->ended(context, member.fired); });
  }

  void serialize(const Serializer& fields) override {
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const Serializer member = fields.child("any_of").child(std::to_string(i));
      if (member.saving() || member.contains("fired")) member("fired", members_[i].fired);
      const Serializer trigger = member.child("trigger");
      if (member.saving() || member.contains("trigger")) members_[i].trigger->serialize(trigger);
    }
  }

 private:
  struct Member {
    Trigger trigger;
    bool fired = false;
  };

  std::vector<Member> members_;
};

}  // namespace

Trigger every(Interval period) {
  if (period.length() == 0) throw ArgumentError{"every: the period is zero. Give a positive one."};
  const auto crosses = [period](const Context& context) {
    return period.crossed(context.previous(), context.progress());
  };
  return ProgressRule{crosses, reaches(period), period};
}

Trigger every(std::chrono::duration<double> period) {
  const double seconds = period.count();
  if (!(seconds > 0)) throw ArgumentError{fmt::format("every: the period is {} s. Give a positive one.", seconds)};
  const auto crosses = [seconds](const Context& context) {
    return std::floor(context.progress().elapsed_time / seconds) >
           std::floor(context.previous().elapsed_time / seconds);
  };
  return ProgressRule{crosses, reaches(period)};
}

Trigger after(Interval limit) { return ProgressRule{reaches(limit), reaches(limit), limit}; }

Trigger after(std::chrono::duration<double> limit) {
  const double seconds = limit.count();
  if (std::isnan(seconds) || seconds < 0) {
    throw ArgumentError{fmt::format("after: the limit is {} s. Give zero or more.", seconds)};
  }
  return ProgressRule{reaches(limit), reaches(limit)};
}

Trigger manual_schedule(std::vector<Interval> points) {
  std::erase_if(points, [](const Interval& point) { return point.length() == 0; });
  const auto over = [points](const Context& context) {
    return std::ranges::any_of(points, [&](const Interval& point) { return point.reached(context.progress()); });
  };
  const auto crosses = [points](const Context& context) {
    return std::ranges::any_of(points, [&](const Interval& point) { return passes(point, context); });
  };
  return ProgressRule{crosses, over};
}

Trigger at_end() {
  const auto last = [](const Context& context) { return context.length() && passes(*context.length(), context); };
  return ProgressRule{last, last};
}

Trigger once(OnceOptions options) { return Once{options}; }

Trigger when(std::function<bool(const Context&)> predicate) {
  if (!predicate) throw ArgumentError{"when: the predicate is empty."};
  return When{std::move(predicate)};
}

Trigger any_of(std::vector<Trigger> triggers) {
  if (triggers.empty()) throw ArgumentError{"any_of: the list is empty, so it would never fire. Give it a trigger."};
  return AnyOf{std::move(triggers)};
}

}  // namespace spotter
