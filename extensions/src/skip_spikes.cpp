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

/// The weighted mean over the ranks that have reported it. A collective call.
std::optional<double> shared_loss(const Context& context, const std::string& key) {
  const Observation::Entry* const own = context.observation().find(key);
  const double weight = own != nullptr ? own->options.weight : 0;
  // A loss without weight may be NaN, as the mean of an empty batch is.
  const std::vector<double> part{weight > 0 ? weight * own->value.item() : 0, weight};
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

/// Whether one of the step's optimizers has had its turn. A collective call.
bool has_updated(const Context& context) {
  return context.communicator().reduce(std::ranges::any_of(context.parameters(), &Parameter::updated), Reduction::max);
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

bool SkipSpikes::settle(const Step& step) {
  if (step.cause.empty()) {
    in_a_row_ = 0;
    remember(step.loss, losses_);
    remember(step.norm, norms_);
    return false;
  }
  ++skipped_;
  if (in_a_row_++ == 0) first_in_row_ = step.iteration;
  // A run may resume with a lower limit than it has already passed.
  const bool passed_limit = in_a_row_ > options_.most_in_a_row && !(losses_.empty() && norms_.empty());
  if (in_a_row_ != options_.most_in_a_row && !passed_limit) return false;
  losses_.clear();
  norms_.clear();
  return true;
}

void SkipSpikes::initialize(Context& context) {
  // The state may have been saved between a step's update and its end. Any finding is in that step's row.
  if (const Step step = std::exchange(step_, {}); step.iteration == context.progress().iteration) settle(step);
}

void SkipSpikes::before_update(Context& context) {
  before_update_seen_ = true;
  if (!context.due()) return;
  // A later call replaces an earlier one, unless an optimizer has acted on that. The step then has the largest values
  // of its optimizers, so that none is judged by another's smaller ones, and a skip holds for the rest of it.
  const Step earlier = step_.iteration == context.progress().iteration && has_updated(context) ? step_ : Step{};
  if (!earlier.cause.empty()) return context.skip_update();
  step_ = {context.progress().iteration, shared_loss(context, options_.loss), gradient_norm(context)};
  if (step_.norm) *step_.norm /= loss_scale_.value_or(1);
  if (step_.loss < earlier.loss) step_.loss = earlier.loss;
  if (step_.norm < earlier.norm) step_.norm = earlier.norm;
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
  if (step.iteration == context.progress().iteration && settle(step)) {
    context.report(Finding{"skipped-updates", step.cause, first_in_row_,
                           fmt::format("{} updates in a row were skipped. The last had {} {:.3g}.", in_a_row_,
                                       step.cause, (step.cause == options_.loss ? step.loss : step.norm).value_or(0)),
                           "Look at the data and the learning rate from there on. Finite updates go ahead again."});
  }
  context.report("skipped", static_cast<double>(skipped_));
}

void SkipSpikes::Step::serialize(const Serializer& fields) {
  fields("iteration", iteration);
  fields("cause", cause);
  for (const auto& [name, field] : {std::pair{"loss", &loss}, {"norm", &norm}}) {
    if (fields.saving() ? !*field : !fields.contains(name)) continue;
    double number = field->value_or(0);
    fields(name, number);
    if (fields.loading()) *field = number;
  }
}

void SkipSpikes::serialize(const Serializer& fields) {
  fields("losses", losses_);
  fields("norms", norms_);
  fields("skipped", skipped_);
  fields("in_a_row", in_a_row_);
  fields("first_in_row", first_in_row_);
  fields("before_update_seen", before_update_seen_);
  step_.serialize(fields.child("open_step"));
}

}  // namespace spotter
