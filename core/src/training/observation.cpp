#include <algorithm>
#include <spotter/training/column.hpp>

#include "training/accumulate.hpp"
#include "training/keys.hpp"

namespace spotter {

void Observation::set(std::string_view key, Value value, ReportOptions options) {
  std::string full = full_key(key);
  detail::training::check_weight(full, options.weight);
  const auto same = std::ranges::find(entries_, full, &Entry::key);
  if (same != entries_.end()) return detail::training::report_again(*same, std::move(value), options);
  entries_.push_back(detail::training::first_report(std::move(full), std::move(value), options));
}

const Observation::Entry* Observation::find(std::string_view key) const {
  std::string full;
  detail::training::expand_key({}, key, full);
  const auto entry = std::ranges::find(entries_, full, &Entry::key);
  return entry != entries_.end() ? &*entry : nullptr;
}

}  // namespace spotter
