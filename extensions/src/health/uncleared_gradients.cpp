// The rule "gradients-not-cleared". A sum of all gradients so far shows in two ways. Its norm grows, and moves smoothly
// although the loss jumps from batch to batch. And an element that was once nonzero stays so, even under clipping.

#include <fmt/format.h>

#include "health/gradients.hpp"
#include "health/history.hpp"
#include "health/rules.hpp"

namespace spotter::detail::health {
namespace {

constexpr double min_samples = 15;
constexpr double window = 30;
/// How often a change has the sign of the one before: a third of the time for noise, and nearly always for a smooth
/// curve. Sums of a small GPT's gradients gave 0.66 to 0.87, and its single gradients under 0.55.
constexpr double smooth = 0.65;
/// How often a gradient's mean keeps its sign. Sums gave over 0.88, clipped sums over 0.7, and single gradients about
/// half.
constexpr double persistent = 0.85, persistent_if_clipped = 0.7;
/// Chance makes a count rise this often, and never fall, in one of 40 million runs.
constexpr double min_rises = 10;
/// A small vocabulary is soon filled. Then fewer rises do, if the count holds for this many samples.
constexpr double few_rises = 2, long_hold = 50;
/// Fewer elements than this come and go by rounding.
constexpr double min_count = 16;

/// Notes a number's next value, and says whether it changed in the same direction as last time.
bool continues(double now, double& last, double& last_change) {
  const double change = now - std::exchange(last, now);
  return change * std::exchange(last_change, change) > 0;
}

/// Without noise in the loss, as with the whole data set in each batch, single gradients are smooth too.
bool has_noisy_loss(const HealthSample& sample, Verdicts& verdicts, const std::string& key) {
  auto [samples, last, change, smoothness] = remember<4>(verdicts, key);
  if (const std::optional<double> loss = finite_number(sample, key)) {
    if (std::isnan(samples)) samples = smoothness = 0;
    samples += 1;
    smoothness += ((continues(*loss, last, change) ? 1 : 0) - smoothness) / std::min(samples, window);
  }
  return samples >= min_samples && smoothness < smooth - 0.05;
}

/// How the gradients differ from those of the sample before.
struct Changes {
  /// Shares of the tensors.
  double smooth = 0, persistent = 0;
  bool any_got_sparser = false;
  /// One that has got denser often enough, and the first iteration in which it did.
  const TensorHealth* filling = nullptr;
  double filling_since = 0;
};

Changes compare(const HealthSample& sample, Verdicts& verdicts, bool are_alike) {
  Changes changes;
  const double share = 1 / static_cast<double>(sample.grad.size());
  for (const TensorHealth& grad : sample.grad) {
    auto [norm, change, mean, nonzeros, rises, since, held] = remember<7>(verdicts, grad.name);
    if (continues(grad.l2, norm, change)) changes.smooth += share;
    if (std::exchange(mean, grad.mean) * grad.mean > 0) changes.persistent += share;
    const double before = std::exchange(nonzeros, grad.nonzeros);
    const double added = grad.nonzeros - before;
    changes.any_got_sparser |= added <= -2 * min_count;
    if (added < 0) rises = 0;
    if (added >= min_count && before > 0) {
      rises = std::fmax(rises, 0) + 1;
      if (rises == 1) since = static_cast<double>(sample.iteration);
    }
    held = rises > 0 ? std::fmax(held, 0) + 1 : 0;
    if (rises >= min_rises || (rises >= few_rises && held >= long_hold && are_alike)) {
      changes.filling = &grad;
      changes.filling_since = since;
    }
  }
  return changes;
}

}  // namespace

void gradients_not_cleared(const HealthSample& sample, Verdicts& verdicts, const HealthThresholds& limits) {
  auto [settled, samples, first_norm, last_norm, last_weights, since, smoothness, persistence, got_sparser] =
      remember<9>(verdicts, "");
  if (settled == 1) return;
  const bool noisy = has_noisy_loss(sample, verdicts, limits.loss);
  const double norm = total_norm(sample.grad);
  if (norm == 0) return;
  // A sum does not lose most of its norm at once.
  if (norm < std::exchange(last_norm, norm) / 4) settled = 1;
  // Between two updates, adding gradients up is what micro-batches are for.
  const double weights = total_norm(sample.data);
  if (settled == 1 || (weights > 0 && std::exchange(last_weights, weights) == weights)) return;

  const Changes changes = compare(sample, verdicts, persistence > persistent_if_clipped);
  if (std::isnan(samples)) {
    samples = smoothness = persistence = 0;
    first_norm = norm;
    return;
  }
  samples += 1;
  smoothness += (changes.smooth - smoothness) / std::min(samples, window);
  persistence += (changes.persistent - persistence) / std::min(samples, window);
  since = norm <= first_norm ? TensorHealth::unknown : std::fmin(since, static_cast<double>(sample.iteration));
  if (changes.any_got_sparser) got_sparser = 1;
  if (!noisy) return;

  if (changes.filling != nullptr && got_sparser != 1) {
    settled = 1;
    verdicts.conclude(changes.filling->name, static_cast<std::int64_t>(changes.filling_since),
                      fmt::format("Its gradient has {:.0f} nonzero elements, a count that has risen and never "
                                  "fallen, as in a sum over all batches so far.",
                                  changes.filling->nonzeros));
  } else if (samples >= min_samples && norm > std::fmax(limits.gradients_not_cleared, 1) * first_norm &&
             smoothness > smooth && persistence > persistent) {
    settled = 1;
    verdicts.conclude(
        std::ranges::max_element(sample.grad, {}, &TensorHealth::l2)->name, static_cast<std::int64_t>(since),
        fmt::format("The norm of the gradients has grown from {:.3g} to {:.3g}, and each is much like the "
                    "one before, as in a sum over all batches so far. This one is the largest.",
                    first_norm, norm));
  }
}

}  // namespace spotter::detail::health
