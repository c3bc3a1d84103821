#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <spotter/training/context.hpp>

namespace spotter {

/// The base of a trigger with state of its own. It must be copyable.
class SPOTTER_API TriggerRule {
 public:
  virtual ~TriggerRule() = default;

  /// Asked once in each step, just before the trigger's extension would run.
  virtual bool fires(const Context& context) = 0;

  /// Asked before the update. False promises that fires() will be false in this step.
  [[nodiscard]] virtual bool may_fire(const Context& /*context*/) const { return true; }

  /// As a stop condition: the run's greatest length, where it is known.
  [[nodiscard]] virtual std::optional<Interval> length() const { return std::nullopt; }

  /// As a stop condition, asked before the first step: whether the run is over already. `fired` says whether the
  /// condition ended the run that this one resumes.
  [[nodiscard]] virtual bool ended(const Context& /*context*/, bool fired) const { return fired; }

  /// Names whatever the rule must remember across a resume.
  virtual void serialize(const Serializer& /*fields*/) {}
};

/// Says when an extension acts or a run stops. Each copy has its own state.
class SPOTTER_API Trigger {
 public:
  /// Takes a rule, so that one can be given wherever a Trigger is asked for.
  template <std::derived_from<TriggerRule> Rule>
  Trigger(Rule rule)
      : rule_{std::make_unique<Rule>(std::move(rule))},
        clone_{[](const TriggerRule& original) -> std::unique_ptr<TriggerRule> {
          return std::make_unique<Rule>(static_cast<const Rule&>(original));
        }} {}

  /// A trigger with its own copy of the other's state.
  Trigger(const Trigger& other) : rule_{other.clone_(*other.rule_)}, clone_{other.clone_} {}
  /// Takes over the rule. The source may then only be destroyed or assigned to.
  Trigger(Trigger&&) noexcept = default;
  /// Replaces the rule, and its state, by the other's.
  Trigger& operator=(Trigger other) noexcept {
    rule_ = std::move(other.rule_);
    clone_ = other.clone_;
    return *this;
  }

  /// The rule, which this trigger owns.
  TriggerRule& operator*() { return *rule_; }
  /// Reaches the rule's functions, as in `trigger->fires(context)`.
  TriggerRule* operator->() { return rule_.get(); }
  /// Reaches those that change no state.
  const TriggerRule* operator->() const { return rule_.get(); }

 private:
  std::unique_ptr<TriggerRule> rule_;
  std::unique_ptr<TriggerRule> (*clone_)(const TriggerRule&);
};

/// Fires in each step that reaches or passes a multiple of `period`. Throws ArgumentError for a period of zero.
SPOTTER_API Trigger every(Interval period);

}  // namespace spotter
