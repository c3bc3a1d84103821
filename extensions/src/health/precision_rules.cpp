// The rules about 16-bit floats.

#include <fmt/format.h>

#include <spotter/training/column.hpp>

#include "health/gradients.hpp"
#include "health/history.hpp"
#include "health/narrow_floats.hpp"
#include "health/row_finder.hpp"
#include "health/rules.hpp"

namespace spotter::detail::health {
namespace {

constexpr double smallest_float16 = 0x1p-24, smallest_normal_float16 = 0x1p-14;

bool is_on_float16_grid(double number) { return std::fmod(number, smallest_float16) == 0; }

/// Whether it is one of float16's 16 smallest magnitudes. A number of another type rarely is one exactly.
bool is_near_underflow(double number) {
  return std::abs(number) <= 16 * smallest_float16 && is_on_float16_grid(number);
}

/// Gradients that were divided by a loss scale have as few bits, but their smallest lie between float16's numbers.
bool are_unscaled_float16(const std::vector<TensorHealth>& grads, const NarrowFloats& narrow) {
  return narrow.are_float16() && std::ranges::all_of(grads, [&](const TensorHealth& grad) {
           return !narrow.includes(grad) || (is_on_float16_grid(grad.min) && is_on_float16_grid(grad.max));
         });
}

/// The negative and the positive value between which most of a tensor's nonzero elements lie.
struct Spread {
  double low, high;
};

/// For each tensor, its innermost nonzero percentiles outside the middle 60%, or failing those its extremes.
std::vector<Spread> spreads(const HealthSample& sample, const std::vector<TensorHealth>& grads, Labels labels) {
  std::vector<Spread> all;
  all.reserve(grads.size());
  for (const TensorHealth& grad : grads) all.push_back({grad.min, grad.max});
  for (const auto& [key, table] : sample.tables) {
    const ColumnInfo column{key, table.shape(), table.axes()};
    if (column.labels() != labels || column.group() != TensorGroup::grad || !column.is(Statistic::percentiles) ||
        table.axes().size() != 2)
      continue;
    const std::vector<double>& percents = table.axes()[1]->coordinates;
    const std::vector<double> cells = table.to_host();
    RowFinder rows{grads};
    for (auto cell = cells.begin(); const std::string& name : table.axes()[0]->labels) {
      const std::optional<std::size_t> row = rows.row_of(name);
      for (const double percent : percents) {
        const double value = *cell++;
        if (row && percent <= 20 && value < 0) all[*row].low = std::fmax(all[*row].low, value);
        if (row && percent >= 80 && value > 0) all[*row].high = std::fmin(all[*row].high, value);
      }
    }
  }
  return all;
}

double share_of_zeros(const TensorHealth& grad) { return grad.zeros / (grad.zeros + grad.nonzeros); }

bool underflows(const TensorHealth& grad, const Spread& spread, const HealthThresholds& limits) {
  return share_of_zeros(grad) > limits.gradient_underflow && spread.low < 0 && spread.high > 0 &&
         is_near_underflow(spread.low) && is_near_underflow(spread.high);
}

std::string evidence_of_underflow(const TensorHealth& grad) {
  return fmt::format(
      "{:.0f}% of its gradient is zero, and other values are small multiples of {:.0g}, the smallest float16.",
      100 * share_of_zeros(grad), smallest_float16);
}

}  // namespace

void gradient_underflow(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  const std::vector<Spread> of_layers = spreads(sample, sample.output_grad, Labels::layers);
  for (auto spread = of_layers.begin(); const TensorHealth& grad : sample.output_grad)
    verdicts.judge(grad.name, underflows(grad, *spread++, limits), [&] { return evidence_of_underflow(grad); });

  const std::vector<Spread> of_parameters = spreads(sample, sample.grad, Labels::parameters);
  const FaintGradients faint{sample, limits};
  const NarrowFloats narrow{sample.grad};
  const bool unscaled = loss_scale_in(sample).value_or(1) == 1 && are_unscaled_float16(sample.grad, narrow);
  for (std::size_t row = 0; row < sample.grad.size(); ++row) {
    const TensorHealth& grad = sample.grad[row];
    const Spread& spread = of_parameters[row];
    const bool has_zeros = underflows(grad, spread, limits);
    // It is a sum over the batch. So where it is this small, many of its terms were too small for float16.
    const double size = std::fmax(-spread.low, spread.high);
    const bool is_subnormal = unscaled && narrow.includes(grad) && size > 0 && size < smallest_normal_float16;
    verdicts.judge(grad.name, (has_zeros || is_subnormal) && (unscaled || !faint.is_rounding(row)), [&] {
      return has_zeros ? evidence_of_underflow(grad)
                       : fmt::format(
                             "Its gradient is float16 with no loss scale, and mostly under {:.1g}. Below {:.1g}, "
                             "that type loses bits.",
                             size, smallest_normal_float16);
    });
  }
}

void lost_updates(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  /// Adam's largest step, in units of its rate, is under this.
  constexpr double largest_step = 8;
  const Schedule schedule{sample, verdicts, limits};
  if (sample.data.empty()) return;
  auto [adds_up, last_rate] = remember<2>(verdicts, "");
  const double highest_rate = std::fmax(std::exchange(last_rate, schedule.rate), schedule.rate);
  const NarrowFloats narrow{sample.data};
  RowFinder grads{sample.grad};
  RowFinder updates{sample.update};
  for (const TensorHealth& data : sample.data) {
    const TensorHealth* const grad = grads.find(data.name);
    if (grad == nullptr || !(grad->absmax > 0) || !narrow.includes(data)) {
      verdicts.judge(data.name, false, {});
      continue;
    }
    auto [min, max] = remember<2>(verdicts, data.name);
    bool moved = false;
    for (const auto& [before, now] :
         {std::pair{std::exchange(min, data.min), data.min}, std::pair{std::exchange(max, data.max), data.max}}) {
      if (std::isnan(before) || before == now) continue;
      moved = true;
      // No single step could have done that. So the optimizer has a float32 copy, or rounds stochastically.
      if (narrow.least_step(before) > largest_step * NarrowFloats::step_of(highest_rate, *grad)) adds_up = 1;
    }
    // An update that is all zero may have another cause, so the rate must bear it out.
    const TensorHealth* const update = updates.find(data.name);
    const bool counted = update != nullptr && update->nonzeros > 0;
    const double lost =
        counted ? 1 - update->nonzeros / grad->nonzeros : narrow.likely_lost(data, *grad, schedule.rate);
    const bool faulty = lost > limits.lost_updates && !moved && adds_up != 1;
    // No verdict, so that the low parts of a cyclic schedule neither show the fault nor clear it.
    if (faulty && schedule.reduced) continue;
    verdicts.judge(data.name, faulty, [&, type = narrow.type()] {
      if (counted)
        return fmt::format("It is {}, and an update leaves {:.0f}% of the elements with a gradient unchanged.", type,
                           100 * lost);
      return fmt::format(
          "It is {}, so at its RMS of {:.2g} a step under {:.2g} rounds away. The learning rate is {:.2g}.", type,
          data.rms, narrow.least_step(data.rms), schedule.rate);
    });
  }
}

}  // namespace spotter::detail::health
