#pragma once

#include <algorithm>
#include <bit>
#include <deque>
#include <map>
#include <spotter/runtime/value.hpp>
#include <variant>

namespace spotter::detail::reporters {

/// The labels or coordinates that one axis of a table has had, in the order of their first appearance.
class Scale {
 public:
  explicit Scale(bool has_labels) : has_labels_{has_labels} {}

  [[nodiscard]] bool has_labels() const { return has_labels_; }
  [[nodiscard]] const Axis& all() const { return all_; }
  [[nodiscard]] std::size_t size() const { return places_.size(); }

  /// The place here of each entry of `axis`; those that are new are appended. Valid until the next call.
  const std::vector<std::size_t>& place(const std::shared_ptr<const Axis>& axis) {
    for (const auto& [known, places] : recent_) {
      if (known == axis || *known == *axis) return places;
    }
    std::vector<std::size_t> places;
    for (const std::string& label : axis->labels) places.push_back(place_of({label, 0}, all_.labels, label));
    std::map<std::uint64_t, std::size_t> occurrences;
    for (const double coordinate : axis->coordinates) {
      const auto bits = std::bit_cast<std::uint64_t>(coordinate);
      places.push_back(place_of({bits, occurrences[bits]++}, all_.coordinates, coordinate));
    }
    if (recent_.size() == max_recent) recent_.pop_front();
    return recent_.emplace_back(axis, std::move(places)).second;
  }

 private:
  /// A row has a few axes of one name: the parameters, those with gradients, and so on.
  static constexpr std::size_t max_recent = 8;

  /// A coordinate may come more than once, so it counts with its occurrence.
  using Entry = std::pair<std::variant<std::string, std::uint64_t>, std::size_t>;

  template <class T>
  std::size_t place_of(Entry entry, std::vector<T>& list, const T& value) {
    const auto [known, is_new] = places_.emplace(std::move(entry), places_.size());
    if (is_new) list.push_back(value);
    return known->second;
  }

  bool has_labels_;
  Axis all_;
  std::map<Entry, std::size_t> places_;
  std::deque<std::pair<std::shared_ptr<const Axis>, std::vector<std::size_t>>> recent_;
};

}  // namespace spotter::detail::reporters
