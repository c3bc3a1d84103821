#include "diff/names.hpp"

#include <algorithm>
#include <cctype>
#include <set>
#include <spotter/runtime/error.hpp>
#include <unordered_map>
#include <utility>

#include "support/text.hpp"

namespace spotter::cli {
namespace {

bool is_boundary(const std::string& name, std::size_t at) {
  if (at == 0 || at == name.size()) return true;
  const auto before = static_cast<unsigned char>(name[at - 1]);
  const auto after = static_cast<unsigned char>(name[at]);
  return !(std::isalpha(before) && std::isalpha(after)) && !(std::isdigit(before) && std::isdigit(after));
}

}  // namespace

std::string renamed(const std::string& name, const Renames& renames) {
  if (renames.empty()) return name;
  std::string result;
  for (const auto& [from, to] : renames) result += from.empty() ? to : "";
  for (std::size_t at = 0; at < name.size();) {
    const auto rule = std::ranges::find_if(renames, [&](const auto& one) {
      const std::string& from = one.first;
      return !from.empty() && name.compare(at, from.size(), from) == 0 && is_boundary(name, at) &&
             is_boundary(name, at + from.size());
    });
    result += rule != renames.end() ? rule->second : name.substr(at, 1);
    at += rule != renames.end() ? rule->first.size() : 1;
  }
  return result;
}

PairedNames pair_names(const std::vector<std::string>& a, const std::vector<std::string>& b, const Renames& renames) {
  constexpr std::size_t none = SIZE_MAX;
  std::vector<std::size_t> in_b(a.size(), none);
  std::vector<std::size_t> in_a(b.size(), none);
  const auto pair_the_rest = [&](const Renames& of_a, const Renames& of_b) {
    std::unordered_map<std::string, std::size_t> places;
    for (std::size_t index = 0; index < b.size(); ++index) {
      if (in_a[index] == none) places.emplace(renamed(b[index], of_b), index);
    }
    for (std::size_t index = 0; index < a.size(); ++index) {
      const auto found = in_b[index] == none ? places.find(renamed(a[index], of_a)) : places.end();
      if (found == places.end()) continue;
      const std::size_t earlier = std::exchange(in_a[found->second], index);
      if (earlier != none && a[earlier] != a[index]) {
        throw ArgumentError{fmt::format("--rename gives both {} and {} the name {}. Give a longer FROM.",
                                        in_quotes(a[earlier]), in_quotes(a[index]), in_quotes(found->first))};
      }
      in_b[index] = found->second;
    }
  };
  if (!renames.empty()) {
    pair_the_rest(renames, {});
    pair_the_rest({}, renames);
  }
  pair_the_rest({}, {});

  PairedNames paired;
  for (std::size_t index = 0; index < a.size(); ++index) {
    if (in_b[index] == none) paired.only_a.push_back(index);
    if (in_b[index] != none) paired.both.emplace_back(index, in_b[index]);
  }
  for (std::size_t index = 0; index < b.size(); ++index) {
    if (in_a[index] == none) paired.only_b.push_back(index);
  }
  return paired;
}

bool is_time(const std::string& key) {
  static const std::set<std::string> words{"time",       "timing", "runtime", "duration", "elapsed", "latency",
                                           "throughput", "ms",     "sec",     "secs",     "second",  "seconds"};
  // Such as a speech model's loss_duration.
  if (key.find("loss") != std::string::npos) return false;
  return words.contains(key.substr(key.find_last_of("/_") + 1)) || words.contains(key.substr(0, key.find('/'))) ||
         key.ends_with("_per_s");
}

}  // namespace spotter::cli
