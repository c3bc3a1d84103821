#include <algorithm>
#include <spotter/training/observation.hpp>

#include "training/keys.hpp"

namespace spotter {

void Observation::set(std::string_view key, Value value, ReportOptions options) {
  Entry entry{{}, std::move(value), options};
  detail::training::expand_key({}, key, entry.key);
  detail::training::check_key(entry.key);
  detail::training::check_weight(entry.key, options.weight);
  const auto same = std::ranges::find(entries_, entry.key, &Entry::key);
  if (same == entries_.end()) {
    entries_.push_back(std::move(entry));
  } else {
    *same = std::move(entry);
  }
}

const Observation::Entry* Observation::find(std::string_view key) const {
  std::string full;
  detail::training::expand_key({}, key, full);
  const auto entry = std::ranges::find(entries_, full, &Entry::key);
  return entry != entries_.end() ? &*entry : nullptr;
}

}  // namespace spotter
