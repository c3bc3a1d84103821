#include "training/keys.hpp"

#include <algorithm>
#include <cmath>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/notice.hpp>
#include <spotter/training/column.hpp>
#include <unordered_set>
#include <vector>

#include "support/clock_keys.hpp"
#include "support/text.hpp"
#include "training/accumulate.hpp"

namespace spotter::detail::training {
namespace {

std::vector<std::string_view> parts_of(std::string_view path) {
  std::vector<std::string_view> parts;
  for (std::size_t begin = 0; begin <= path.size(); begin += parts.back().size() + 1) {
    parts.push_back(path.substr(begin, path.find('/', begin) - begin));
  }
  return parts;
}

[[noreturn]] void refuse(std::string_view key, std::string_view fault) {
  throw ArgumentError{fmt::format("Reporting {}: {}. Choose another key.", in_quotes(key), fault)};
}

/// Scales are linked into every group of their table, so their names are taken at any depth.
bool uses_name(std::string_view key, std::string_view name) {
  const auto parts = parts_of(key);
  return std::find(parts.begin() + 1, parts.end(), name) != parts.end();
}

bool has_labels(const Axis& axis) { return axis.coordinates.empty(); }

std::string describe(const Shape& shape, const Axes& axes) {
  if (axes.empty()) return fmt::format("the shape {}", to_string(shape));
  std::string names = "the axes";
  for (const auto& axis : axes) names += fmt::format(" {}", in_quotes(axis->name));
  return names;
}

void check_labels(std::string_view key, const Axis& axis) {
  std::unordered_set<std::string_view> seen;
  for (const std::string& label : axis.labels) {
    if (is_text(label) && seen.insert(label).second) continue;
    throw ArgumentError{fmt::format("Reporting {}: the {} {} {}. Rename it.", in_quotes(key), printable(axis.name),
                                    in_quotes(label),
                                    is_text(label) ? "comes twice" : "holds a NUL or is not valid UTF-8")};
  }
}

}  // namespace

void expand_key(std::string_view owner, std::string_view key, std::string& full) {
  if (key.starts_with('/')) {
    key.remove_prefix(1);
    owner = {};
  }
  if (owner.empty() && key.find('/') == std::string_view::npos) owner = "main";
  full.assign(owner);
  if (!owner.empty()) full += '/';
  full += key;
}

std::string_view path_fault(std::string_view path) {
  if (path.find('\0') != std::string_view::npos) return "it holds a NUL";
  if (!is_text(path)) return "it is not valid UTF-8";
  for (const std::string_view part : parts_of(path)) {
    if (part.empty()) return "a part of it is empty";
    if (part == "." || part == "..") return R"(a part of it is "." or "..")";
  }
  return {};
}

std::string claim_name(std::set<std::string>& taken, const std::string& wanted) {
  if (const std::string_view fault = path_fault(wanted); !fault.empty()) {
    throw ArgumentError{fmt::format("extend: {} cannot be a name, as {}.", in_quotes(wanted), fault)};
  }
  std::string name = wanted;
  for (int suffix = 1; !taken.insert(name).second; ++suffix) name = fmt::format("{}_{}", wanted, suffix);
  return name;
}

void check_key(std::string_view full) {
  if (const std::string_view fault = path_fault(full); !fault.empty()) refuse(full, fault);
  if (uses_name(full, "iteration")) refuse(full, R"("iteration" is the name of a scale in every table)");
}

void check_weight(std::string_view full, double weight) {
  if (std::isfinite(weight) && weight >= 0) return;
  throw ArgumentError{
      fmt::format("Reporting {}: the weight is {}. Give a finite one that is not negative.", in_quotes(full), weight)};
}

KeyRegistry::KeyRegistry() : keys_{std::string{epoch_key}, std::string{elapsed_time_key}} {}

void KeyRegistry::set(Observation& observation, std::string_view owner, std::string_view key, Value&& value,
                      const ReportOptions& options) {
  expand_key(owner, key, full_);
  check_weight(full_, options.weight);
  auto& entries = observation.entries_;
  auto known = known_.find(full_);
  if (known == known_.end()) {
    add_key(full_, value);
    known = known_.emplace(full_, Known{entries.size(), value.shape(), value.axes(), options.constant}).first;
  }
  check_form(known->second, value, options.constant);
  std::size_t& index = known->second.place;
  if (index < entries.size() && entries[index].key == full_) {
    if (known->second.owner == owner.data() && !options.accumulate) notice_repeat(known->second, entries[index], value);
    report_again(entries[index], std::move(value), options);
  } else {
    index = entries.size();
    entries.push_back(first_report(full_, std::move(value), options));
  }
  known->second.owner = owner.data();
}

void KeyRegistry::notice_repeat(Known& known, const Observation::Entry& earlier, const Value& value) {
  if (known.repeat_noticed || known.constant || value.size() != 1) return;
  // The last of several equal values is also their mean.
  if (!earlier.options.summed && value.ready() && earlier.value.ready() && value.item() == earlier.value.item()) return;
  known.repeat_noticed = true;
  notice(
      fmt::format("{} was reported more than once in a step, and only the last value is kept. Report it with "
                  "{{.accumulate = true}} "
                  "for the {}, or with {{.accumulate = false}} to keep the last.",
                  in_quotes(earlier.key), earlier.options.summed ? "sum" : "weighted mean"));
}

void KeyRegistry::drop(Observation& observation, const std::function<bool(const std::string& key)>& unwanted) {
  std::erase_if(observation.entries_,
                [&](const auto& entry) { return !entry.options.constant && unwanted(entry.key); });
  for (std::size_t place = 0; const Observation::Entry& entry : observation) known_.at(entry.key).place = place++;
}

void KeyRegistry::check_form(Known& known, const Value& value, bool constant) const {
  const Axes& axes = value.axes();
  const auto same_name = [](const auto& a, const auto& b) { return a == b || a->name == b->name; };
  if (!std::ranges::equal(axes, known.axes, same_name) || (axes.empty() && value.shape() != known.shape)) {
    refuse(full_,
           fmt::format("it had {}, and now has {}", describe(known.shape, known.axes), describe(value.shape(), axes)));
  }
  if (constant != known.constant) refuse(full_, "it must be constant in every step or in none");
  for (std::size_t dimension = 0; dimension < axes.size(); ++dimension) {
    if (axes[dimension] == known.axes[dimension]) continue;
    check_labels(full_, *axes[dimension]);
    known.axes[dimension] = axes[dimension];
  }
}

void KeyRegistry::add_key(const std::string& key, const Value& value) {
  const Axes& axes = value.axes();
  check_key(key);
  const ColumnInfo column{key, value.shape(), axes};
  if (column.table() == "arrays" && !column.is_array())
    refuse(key, R"(the table "arrays" is where a report keeps arrays)");
  if (column.table() == "findings") refuse(key, R"("findings" is where a report keeps findings)");
  if (column.table() == "spotter") refuse(key, R"(the table "spotter" is reserved)");
  if (keys_.contains(key)) refuse(key, "a report fills it in by itself");

  for (std::size_t slash = key.find('/'); slash != std::string::npos; slash = key.find('/', slash + 1)) {
    const std::string group = key.substr(0, slash);
    if (keys_.contains(group)) refuse(key, fmt::format("{} holds values, so it cannot hold keys", in_quotes(group)));
  }
  if (const auto below = keys_.lower_bound(key + '/'); below != keys_.end() && below->starts_with(key + '/')) {
    refuse(key, fmt::format("it holds the key {}, so it cannot hold values", in_quotes(*below)));
  }

  const std::string table = std::string{column.table()} + '/';
  for (auto scale = scales_.lower_bound(table); scale != scales_.end() && scale->first.starts_with(table); ++scale) {
    const std::string name = scale->first.substr(table.size());
    if (uses_name(key, name)) refuse(key, fmt::format("{} is the name of a scale in its table", in_quotes(name)));
  }
  for (const auto& axis : axes) {
    const std::string& name = axis->name;
    check_labels(key, *axis);
    if (std::ranges::count(axes, name, &Axis::name) > 1)
      refuse(key, fmt::format("two of its axes are called {}", in_quotes(name)));
    if (const auto known = scales_.find(table + name); known != scales_.end()) {
      if (known->second == has_labels(*axis)) continue;
      refuse(key,
             fmt::format("the axis {} has labels in one key of its table and coordinates in another", in_quotes(name)));
    }
    if (!path_fault(name).empty() || name.find('/') != std::string::npos || name == "iteration") {
      throw ArgumentError{fmt::format("Reporting {}: {} cannot name an axis.", in_quotes(key), in_quotes(name))};
    }
    if (uses_name(key, name)) refuse(key, fmt::format("{} is the name of its own scale", in_quotes(name)));
    for (auto other = keys_.lower_bound(table); other != keys_.end() && other->starts_with(table); ++other) {
      if (!uses_name(*other, name)) continue;
      refuse(key, fmt::format("the name of its scale {} is taken by {}", in_quotes(name), in_quotes(*other)));
    }
  }

  for (const auto& axis : axes) scales_.emplace(table + axis->name, has_labels(*axis));
  keys_.insert(key);
}

}  // namespace spotter::detail::training
