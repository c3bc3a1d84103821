#include "window.hpp"

#include <algorithm>
#include <spotter/runtime/error.hpp>
#include <spotter/training/column.hpp>
#include <utility>

#include "saved_map.hpp"
#include "support/text.hpp"

namespace spotter::detail::reporters {

Window::Window(std::optional<Interval> period, const std::vector<std::string>& keys)
    : period_{period}, patterns_{keys} {
  if (period && period->length() == 0) throw ArgumentError{"A reporter's window must be longer than zero."};
  std::ranges::transform(keys, std::back_inserter(keys_), full_key);
}

void Window::open(const RunDescription& run) {
  if (!period_) period_ = run.start.epoch_size > 0 ? epochs(1) : iterations(100);
  static_cast<void>(period_->reached(run.start));  // Refuses epochs in a run that has none, before the first step.
  progress_ = run.start;
}

std::optional<Window::Line> Window::add(const Row& row) {
  for (const auto& [key, value, options] : row.observation) {
    const bool is_number = ColumnInfo{key, value.shape(), value.axes()}.is_number();
    const bool matched = is_number && !options.constant && (patterns_.empty() || matches_key(patterns_, key));
    if (!matched && std::ranges::count(keys_, key) == 0) continue;
    if (value.size() != 1) {
      throw ArgumentError{fmt::format("{} has shape {}, but only single numbers can be averaged over a window.",
                                      in_quotes(key), to_string(value.shape()))};
    }
    summaries_[key].add(value.item(), options.weight);
  }
  progress_ = row.progress;
  has_rows_ = progress_.iteration > 0 || !summaries_.empty();
  return progress_.iteration == 0 || period_->crossed(row.previous, row.progress) ? finish() : std::nullopt;
}

std::optional<Window::Line> Window::finish() {
  if (!std::exchange(has_rows_, false)) return std::nullopt;
  Line line{progress_, {}};
  for (const auto& [key, summary] : std::exchange(summaries_, {})) {
    if (!summary.empty()) line.means.emplace(key, summary.mean().item());
  }
  return line;
}

void Window::serialize(const Serializer& fields) {
  fields("has_rows", has_rows_);
  serialize_map(fields.child("window"), summaries_);
}

}  // namespace spotter::detail::reporters
