#pragma once

#include <spotter/training/trigger.hpp>

namespace spotter::detail::training {

/// Knows whether the run is over: by its length, by its stop trigger, or on request.
class StopCondition {
 public:
  struct Reasons {
    bool requested = false;
    bool fired = false;
  };

  StopCondition(std::optional<Interval> length, std::optional<Trigger> trigger)
      : length_{length || !trigger ? length : (*trigger)->length()}, trigger_{std::move(trigger)} {}

  [[nodiscard]] const std::optional<Interval>& length() const { return length_; }
  [[nodiscard]] const Reasons& reasons() const { return reasons_; }
  void set(const Reasons& reasons) { reasons_ = reasons; }

  [[nodiscard]] bool met(const Progress& progress) const {
    return reasons_.requested || reasons_.fired || (length_ && length_->reached(progress));
  }

  /// Before the first step: a resumed run may be over already.
  void check_at_start(const Context& context) {
    const bool ended = trigger_ && (*trigger_)->ended(context, reasons_.fired);
    reasons_.fired = (length_ && length_->reached(context.progress())) || ended;
  }

  void check_after_step(const Context& context) { reasons_.fired = trigger_ && (*trigger_)->fires(context); }

  void serialize(const Serializer& fields) {
    if (!trigger_) return;
    if (fields.saving() || fields.contains("fired")) fields("fired", reasons_.fired);
    if (fields.saving() || fields.contains("trigger")) (*trigger_)->serialize(fields.child("trigger"));
  }

 private:
  std::optional<Interval> length_;
  std::optional<Trigger> trigger_;
  Reasons reasons_;
};

}  // namespace spotter::detail::training
