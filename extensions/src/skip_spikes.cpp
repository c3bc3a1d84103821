#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <spotter/extensions/skip_spikes.hpp>
#include <utility>

namespace spotter {
namespace {

/// With fewer steps, the standard deviation is too often far too small.
constexpr std::int64_t fewest_steps = 16;

/// The mean over the ranks that have reported it. A collective call.
std::optional<double> shared_loss(const Context& context, const std::string& key) {
  const Observation::Entry* const own = context.observation().find(key);
  const std::vector<double> part = own != nullptr ? std::vector{own->value.item(), 1.0} : std::vector{0.0, 0.0};
  const std::vector<double> total = context.communicator().reduce(part, Reduction::sum);
  return total[1] > 0 ? std::optional{total[0] / total[1]} : std::nullopt;
}

/// Of all gradients together, and infinite if one is not finite. A collective call.
std::optional<double> gradient_norm(Context& context) {
  using enum Statistic;
  const std::vector<TensorStatistics> tensors =
      context.statistics(Attribute::grad, {l2, nans, posinfs, neginfs}).to_host();
  double norm = 0;
  for (const TensorStatistics& tensor : tensors)
    norm = std::hypot(norm, tensor.nans + tensor.posinfs + tensor.neginfs > 0 ? HUGE_VAL : tensor.l2);
  // Replicas can differ in their last bits, and the ranks' windows must not.
  norm = context.communicator().reduce(tensors.empty() ? -1 : norm, Reduction::max);
  return norm < 0 ? std::nullopt : std::optional{norm};
}

}  // namespace

SkipSpikes::SkipSpikes(SkipSpikesOptions options) : options_{std::move(options)} {
  if (options_.deviations > 0 && options_.window >= 2 && options_.most_in_a_row >= 1) return;
  throw ArgumentError{
      fmt::format("SkipSpikes: deviations must be positive, window at least 2 and most_in_a_row at least 1, but they "
                  "are {}, {} and {}.",
                  options_.deviations, options_.window, options_.most_in_a_row)};
}

void SkipSpikes::set_loss_scale(double scale) {
  if (!std::isfinite(scale) || scale <= 0)
    throw ArgumentError{fmt::format("SkipSpikes: the loss scale must be positive, but is {}.", scale)};
  loss_scale_ = scale;
}

ExtensionOptions SkipSpikes::defaults() const {
  return {.name = "skip_spikes", .priority = priority::writer, .read_only = true};
}

bool SkipSpikes::is_spike(const std::optional<double>& value, const std::vector<double>& recent) const {
  if (!value) return false;
  if (!std::isfinite(*value)) return true;
  if (std::ssize(recent) < std::min(fewest_steps, options_.window)) return false;
  const auto count = static_cast<double>(recent.size());
  const double mean = std::accumulate(recent.begin(), recent.end(), 0.0) / count;
  double squares = 0;
  for (const double earlier : recent) squares += (earlier - mean) * (earlier - mean);
  return *value > std::max(mean + options_.deviations * std::sqrt(squares / (count - 1)), std::ranges::min(recent));
}

void SkipSpikes::remember(const std::optional<double>& value, std::vector<double>& recent) const {
  if (value) recent.push_back(*value);
  if (std::ssize(recent) > options_.window) recent.erase(recent.begin(), recent.end() - options_.window);
}

void SkipSpikes::before_update(Context& context) {
  before_update_seen_ = true;
  if (!context.due()) return;
  step_ = {context.progress().iteration, shared_loss(context, options_.loss), gradient_norm(context)};
  if (step_.norm) *step_.norm /= loss_scale_.value_or(1);
  if (is_spike(step_.loss, losses_)) {
    step_.cause = options_.loss;
  } else if (loss_scale_ && !std::isfinite(step_.norm.value_or(0))) {
    step_ = {};
    context.skip_update();
  } else if (is_spike(step_.norm, norms_)) {
    step_.cause = "gradient norm";
  }
  if (!step_.cause.empty()) context.skip_update();
}

void SkipSpikes::run(Context& context) {
  if (!before_update_seen_)
    throw ArgumentError{"SkipSpikes: the step must ask context.before_update() before it changes the weights."};
  const Step step = std::exchange(step_, {});
  const bool judged = step.iteration == context.progress().iteration;
  if (judged && step.cause.empty()) {
    in_a_row_ = 0;
    remember(step.loss, losses_);
    remember(step.norm, norms_);
  } else if (judged) {
    ++skipped_;
    if (in_a_row_++ == 0) first_in_row_ = step.iteration;
    if (in_a_row_ == options_.most_in_a_row) {
      losses_.clear();
      norms_.clear();
      context.report(Finding{"skipped-updates", step.cause, first_in_row_,
                             fmt::format("{} updates in a row were skipped. The last had {} {:.3g}.", in_a_row_,
                                         step.cause, (step.cause == options_.loss ? step.loss : step.norm).value_or(0)),
                             "Look at the data and the learning rate from there on. Finite updates go ahead again."});
    }
  }
  context.report("skipped", static_cast<double>(skipped_));
}

void SkipSpikes::serialize(const Serializer& fields) {
  fields("losses", losses_);
  fields("norms", norms_);
  fields("skipped", skipped_);
  fields("in_a_row", in_a_row_);
  fields("first_in_row", first_in_row_);
  fields("before_update_seen", before_update_seen_);
}

}  // namespace spotter
