#pragma once

#include <algorithm>
#include <spotter/runtime/notice.hpp>
#include <spotter/training/context.hpp>
#include <utility>

#include "statistics_table.hpp"

namespace spotter::detail::extensions {

/// Says in the report when ParameterStatistics samples gradients, and gives a notice if that is too late to see any.
class GradientTiming {
 public:
  explicit GradientTiming(bool before_update)
      : before_update_{before_update}, settled_{before_update}, silent_{before_update} {}

  /// Whether note_gradients() is of any use.
  [[nodiscard]] bool checking() const { return !silent_ && (!settled_ || noted_at_ < 0); }

  /// At before_update(), in a step that may be sampled.
  void note_gradients(const Context& context, const std::vector<Parameter>& parameters) {
    // With accumulation, the samples before the first update say nothing of the steps that clear their gradients.
    if (noted_at_ < 0) {
      settled_ = false;
      first_sample_.reset();
    }
    noted_at_ = context.progress().iteration;
    noted_count_ = count_gradients(parameters);
  }

  /// For each sample, with its statistics.
  void report(Context& context, const std::vector<Parameter>& parameters, const Cells& cells) {
    const std::int64_t iteration = context.progress().iteration;
    if (iteration == 0) return;
    if (!settled_ && context.job().index == 0) check_for_missing(iteration, parameters);
    if (std::ranges::none_of(cells, [](const auto& cell) { return cell.first.starts_with("grad/"); })) return;
    if (!settled_ && context.job().index == 0) check_for_zeros(cells);
    settled_ |= context.job().index > 0;

    if (std::exchange(changed_, false)) since_ = iteration;
    context.report("before_update", before_update_ ? 1 : 0, {.constant = true});
    if (since_ > 0) context.report("before_update_since", static_cast<double>(since_), {.constant = true});
  }

  void serialize(const Serializer& fields) {
    // A snapshot without these fields does not say when its run sampled.
    const bool known = fields.saving() || fields.contains("before_update");
    bool saved = before_update_;
    if (known) {
      fields("before_update", saved);
      fields("before_update_changed", changed_);
      fields("before_update_since", since_);
    }
    if (fields.loading()) changed_ |= !known || saved != before_update_;
  }

 private:
  static std::int64_t count_gradients(const std::vector<Parameter>& parameters) {
    return std::ranges::count_if(parameters, [](const Parameter& one) { return one.grad.has_value(); });
  }

  /// If the step did not call before_update(), a model that is trained is taken to have had a gradient.
  void check_for_missing(std::int64_t iteration, const std::vector<Parameter>& parameters) {
    const std::int64_t expected =
        noted_at_ == iteration ? noted_count_ : std::ranges::any_of(parameters, &Parameter::trained);
    if (count_gradients(parameters) < expected) give_notice("gradients are missing");
  }

  /// Looks at the first sample once it has arrived, so that it never waits for a GPU.
  void check_for_zeros(const Cells& cells) {
    for (const std::string_view key : {"grad/absmax", "grad/l2", "grad/l1", "grad/nonzeros"}) {
      const auto found = std::ranges::find(cells, key, &Cells::value_type::first);
      if (!first_sample_ && found != cells.end()) first_sample_ = found->second;
    }
    if (first_sample_ && !first_sample_->ready()) return;
    settled_ = true;
    if (first_sample_ && std::ranges::count(first_sample_->to_host(), 0.0) == first_sample_->size())
      give_notice("all gradients are zero");
  }

  void give_notice(const std::string& symptom) {
    settled_ = silent_ = true;
    notice("ParameterStatistics: " + symptom +
           " at the end of the step, as when the loop clears them after the update. Give {.before_update = true} to "
           "sample them at context.before_update(), or {.grad = false}.");
  }

  bool before_update_;
  /// Whether the resumed run may have sampled at the other time, and the first iteration after the last such change.
  bool changed_ = false;
  std::int64_t since_ = 0;
  /// Whether the notice has been given, or has turned out not to be needed.
  bool settled_;
  /// Whether no later step can call for it either.
  bool silent_;
  std::int64_t noted_at_ = -1, noted_count_ = 0;
  /// A statistic of each gradient that is zero if the gradient is.
  std::optional<Value> first_sample_;
};

}  // namespace spotter::detail::extensions
