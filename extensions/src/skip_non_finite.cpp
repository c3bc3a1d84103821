#include <algorithm>
#include <spotter/extensions/skip_non_finite.hpp>

namespace spotter {

ExtensionOptions SkipNonFinite::defaults() const {
  return {.name = "skip_non_finite", .priority = priority::writer, .read_only = true};
}

void SkipNonFinite::before_update(Context& context) {
  before_update_seen_ = true;
  const Statistics counts =
      context.statistics(Attribute::grad, {Statistic::nans, Statistic::posinfs, Statistic::neginfs});
  const auto is_finite = [](const TensorStatistics& tensor) {
    return tensor.nans + tensor.posinfs + tensor.neginfs == 0;
  };
  const bool skips = !std::ranges::all_of(counts.to_host(), is_finite);
  const std::int64_t iteration = context.progress().iteration;
  // Of several calls in one step, the last counts.
  if (last_skipped_ == iteration) --skipped_;
  last_skipped_ = skips ? iteration : -1;
  if (!skips) return;
  context.skip_update();
  ++skipped_;
}

void SkipNonFinite::run(Context& context) {
  if (!before_update_seen_)
    throw ArgumentError{"SkipNonFinite: the step must ask context.before_update() before it changes the weights."};
  context.report("skipped", static_cast<double>(skipped_));
}

void SkipNonFinite::serialize(const Serializer& fields) {
  fields("skipped", skipped_);
  fields("ever_marked", before_update_seen_);
}

}  // namespace spotter
