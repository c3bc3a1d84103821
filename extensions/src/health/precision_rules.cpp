// The rules about 16-bit floats.

#include <fmt/format.h>

#include <spotter/training/column.hpp>

#include "health/history.hpp"
#include "health/narrow_weights.hpp"
#include "health/row_finder.hpp"
#include "health/rules.hpp"

namespace spotter::detail::health {
namespace {

constexpr double smallest_float16 = 0x1p-24;

/// Whether it is one of float16's 16 smallest magnitudes. A number of another type rarely is one exactly.
bool is_near_underflow(double number) {
  const double steps = std::abs(number) / smallest_float16;
  return steps <= 16 && steps == std::floor(steps);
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

void judge_underflow(const std::vector<TensorHealth>& grads, const std::vector<Spread>& spreads, Verdicts& verdicts,
                     double limit) {
  for (auto spread = spreads.begin(); const TensorHealth& grad : grads) {
    const auto [low, high] = *spread++;
    const double zeros = grad.zeros / (grad.zeros + grad.nonzeros);
    verdicts.judge(
        grad.name, zeros > limit && low < 0 && high > 0 && is_near_underflow(low) && is_near_underflow(high), [&] {
          return fmt::format(
              "{:.0f}% of its gradient is zero, and other values are small multiples of {:.0g}, the smallest "
              "number of float16.",
              100 * zeros, smallest_float16);
        });
  }
}

}  // namespace

void gradient_underflow(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  judge_underflow(sample.grad, spreads(sample, sample.grad, Labels::parameters), verdicts, limits.gradient_underflow);
  judge_underflow(sample.output_grad, spreads(sample, sample.output_grad, Labels::layers), verdicts,
                  limits.gradient_underflow);
}

void lost_updates(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  /// Adam's largest step, in units of its rate, is under this.
  constexpr double largest_step = 8;
  const Schedule schedule{sample, verdicts, limits};
  if (sample.data.empty()) return;
  auto [adds_up, last_rate] = remember<2>(verdicts, "");
  const double highest_rate = std::fmax(std::exchange(last_rate, schedule.rate), schedule.rate);
  const NarrowWeights narrow{sample.data};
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
      if (narrow.least_step(before) > largest_step * NarrowWeights::step_of(highest_rate, *grad)) adds_up = 1;
    }
    // An update that is all zero may have another cause, so the rate must bear it out.
    const TensorHealth* const update = updates.find(data.name);
    const bool counted = update != nullptr && update->nonzeros > 0;
    const double lost =
        counted ? 1 - update->nonzeros / grad->nonzeros : narrow.likely_lost(data, *grad, schedule.rate);
    verdicts.judge(
        data.name, lost > limits.lost_updates && !moved && adds_up != 1 && !schedule.reduced,
        [&, type = narrow.type()] {
          if (counted)
            return fmt::format("It is {}, and an update leaves {:.0f}% of the elements with a gradient unchanged.",
                               type, 100 * lost);
          return fmt::format(
              "It is {}, so at its RMS of {:.2g} a step under {:.2g} rounds away. The learning rate is {:.2g}.", type,
              data.rms, narrow.least_step(data.rms), schedule.rate);
        });
  }
}

}  // namespace spotter::detail::health
