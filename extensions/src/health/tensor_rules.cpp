// The rules about layers' outputs, weights and updates.

#include <fmt/format.h>

#include "health/gradients.hpp"
#include "health/history.hpp"
#include "health/narrow_floats.hpp"
#include "health/row_finder.hpp"
#include "health/rules.hpp"

namespace spotter::detail::health {
namespace {

/// Calls `visit(data, update)` for each parameter; the update may be null.
template <class Visit>
void for_each_parameter(const HealthSample& sample, Visit visit) {
  for (RowFinder updates{sample.update}; const TensorHealth& data : sample.data) visit(data, updates.find(data.name));
}

/// Of the parameters' elements. NaN if their counts were not reported.
double share_without_gradient(const HealthSample& sample) {
  double all = 0;
  double without = 0;
  for (RowFinder grads{sample.grad}; const TensorHealth& data : sample.data) {
    all += data.zeros + data.nonzeros;
    if (grads.find(data.name) == nullptr) without += data.zeros + data.nonzeros;
  }
  return without / all;
}

void idle_units(const HealthSample& sample, Verdicts& verdicts, double limit, double TensorHealth::*share,
                const char* state) {
  for (bool has_input = true; const TensorHealth& output : sample.output) {
    // After a layer that gives only zeros, the fault is that layer's.
    verdicts.judge(output.name, std::exchange(has_input, output.absmax != 0) && output.*share > limit,
                   [&] { return fmt::format("{:.0f}% of its {}.", 100 * output.*share, state); });
  }
}

}  // namespace

void dead_units(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  idle_units(sample, verdicts, limits.dead_units, &TensorHealth::dead, "units are zero for the whole batch");
}

void saturated_units(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  idle_units(sample, verdicts, limits.saturated_units, &TensorHealth::saturated,
             "outputs are at the ends of their range");
}

void growing_activation(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  // Outputs grow as a model learns, so a loss that has halved allows four times the growth.
  const Trend loss{sample, verdicts, limits.loss, 10};
  constexpr double progress_without_loss = 3;
  const double progress = loss.mean > 0 ? std::fmax(loss.first / loss.mean, 1) : progress_without_loss;
  // A regression's outputs must reach its targets, which are no larger than about its first loss.
  const double targets = 3 * loss.first;
  for (const TensorHealth& output : sample.output) {
    auto [first] = remember<1>(verdicts, output.name);
    if (std::isnan(first)) first = output.rms;
    // From a small start, growth up to 1 is free. A mask of huge negative numbers raises the RMS but not the maximum.
    const double limit = std::fmax(limits.growing_activation * progress * progress * std::fmax(first, 1), targets);
    verdicts.judge(output.name, std::fmin(output.rms, output.max) > limit, [&, start = first] {
      return fmt::format(
          "The RMS of its output has grown from {:.3g} to {:.3g}{}.", start, output.rms,
          loss.samples > 0 ? fmt::format(", while the loss went from {:.3g} to {:.3g}", loss.first, loss.mean) : "");
    });
  }
}

void all_zero(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  // What starts at zero, such as LoRA's second matrix, stays so until there is a learning rate.
  const bool learns = Schedule{sample, verdicts, limits}.rate != 0;
  for (RowFinder grads{sample.grad}; const TensorHealth& data : sample.data) {
    const TensorHealth* const grad = grads.find(data.name);
    // A bias that no gradient reaches stays zero, but that is the rule "unchanged-parameter".
    const bool is_zero =
        grad != nullptr ? data.absmax == 0 || grad->absmax == 0 : sample.grad.empty() && data.absmax == 0;
    verdicts.judge(data.name, learns && is_zero,
                   [&] { return data.absmax == 0 ? "All its values are zero." : "All of its gradient is zero."; });
  }
  // Zeros that cost no parameter its gradient are meant, as in a position bias that a layer does not use.
  auto [all_have_gradients] = remember<1>(verdicts, "");
  if (!sample.grad.empty())
    all_have_gradients = std::ranges::count(sample.grad, 0.0, &TensorHealth::absmax) == 0 ? 1 : 0;
  for (const TensorHealth& output : sample.output) {
    // A mask is zero but for its infinities.
    verdicts.judge(output.name, learns && all_have_gradients != 1 && output.absmax == 0 && !(output.neginfs > 0),
                   [] { return "All of its output is zero."; });
  }
}

void unchanged_parameter(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  const Schedule schedule{sample, verdicts, limits};
  const FaintGradients faint{sample, limits};
  const NarrowFloats narrow{sample.data};
  // Pretrained models have small parts that a task never uses, such as a mask token or a pooler.
  constexpr double most_spare = 0.02;
  const bool few_lack_gradients = share_without_gradient(sample) < most_spare;
  RowFinder grads{sample.grad};
  const auto is_explained = [&](const TensorHealth& data, std::optional<std::size_t> row) {
    if (schedule.rate == 0) return true;
    if (!row || !(sample.grad[*row].absmax > 0)) return false;
    return schedule.reduced || faint.is_rounding(*row) ||
           (narrow.includes(data) && narrow.likely_lost(data, sample.grad[*row], schedule.rate) > limits.lost_updates);
  };
  for_each_parameter(sample, [&](const TensorHealth& data, const TensorHealth* update) {
    auto [mean, l2, last_update, had_gradient] = remember<4>(verdicts, data.name);
    const std::optional<std::size_t> row = grads.row_of(data.name);
    if (row) had_gradient = 1;
    const bool is_spare = few_lack_gradients && had_gradient != 1;
    const bool as_before = data.mean == mean && data.l2 == l2;
    // Two updates of zero with a change between them: the samples have missed the steps that update it.
    const bool same = update != nullptr ? update->l2 == 0 && (as_before || last_update != 0) : as_before;
    if (update != nullptr) last_update = update->l2;
    verdicts.judge(data.name, same && !is_spare && !is_explained(data, row),
                   [] { return "It is not frozen, but its values have not changed."; });
    mean = data.mean;
    l2 = data.l2;
  });
}

void large_update(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  // A bias starts at zero, so its first steps are as large as itself.
  constexpr double min_scale = 0.1;
  for_each_parameter(sample, [&](const TensorHealth& data, const TensorHealth* update) {
    if (update == nullptr) return;
    verdicts.judge(data.name, update->rms > limits.large_update * std::max(data.rms, min_scale), [&] {
      return fmt::format("One update has an RMS of {:.2g}, and the values {:.2g}.", update->rms, data.rms);
    });
  });
}

void small_update(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  // A healthy fine-tune hardly moves its norms' gains and its embeddings. A rate that is too low shows in every matrix.
  constexpr double min_share = 0.4;
  const Schedule schedule{sample, verdicts, limits};
  const auto is_small = [&](const TensorHealth& data, const TensorHealth& update) {
    return update.l2 > 0 && update.l2 < limits.small_update * data.l2;
  };
  double changed = 0;
  double small = 0;
  for_each_parameter(sample, [&](const TensorHealth& data, const TensorHealth* update) {
    if (update != nullptr && update->l2 > 0) changed += 1;
    if (update != nullptr && is_small(data, *update)) small += 1;
  });
  const bool is_common = small >= min_share * changed && !schedule.reduced;
  for_each_parameter(sample, [&](const TensorHealth& data, const TensorHealth* update) {
    if (update == nullptr) return;
    verdicts.judge(data.name, is_common && is_small(data, *update),
                   [&] { return fmt::format("An update changes it by {:.2g} of its size.", update->l2 / data.l2); });
  });
}

}  // namespace spotter::detail::health
