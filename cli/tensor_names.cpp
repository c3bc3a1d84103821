#include "tensor_names.hpp"

#include <algorithm>
#include <map>
#include <spotter/runtime/error.hpp>

#include "support/text.hpp"

namespace spotter::cli {
namespace {

constexpr const char* separators = "./";
constexpr const char* digits = "0123456789";

/// With "*" for the first part that is a number, or for every such part. So "mlp.fc1" and "mlp.fc2" stay apart. A name
/// without such a part loses the number that ends its first part, as "l1/W" does.
std::string pattern_of(const std::string& name, bool every_number) {
  std::string pattern = name;
  for (std::size_t begin = 0; begin < pattern.size();) {
    const std::size_t end = std::min(pattern.find_first_of(separators, begin), pattern.size());
    const bool is_number = end > begin && pattern.find_first_not_of(digits, begin) >= end;
    if (is_number) pattern.replace(begin, end - begin, 1, '*');
    if (is_number && !every_number) break;
    begin = is_number ? begin + 2 : end + 1;
  }
  if (pattern != name) return pattern;
  const std::string first = name.substr(0, name.find_first_of(separators));
  const std::size_t number = first.find_last_not_of(digits) + 1;
  return number < first.size() ? first.substr(0, number) + '*' + name.substr(first.size()) : pattern;
}

std::vector<Family> grouped(const std::vector<std::string>& names, bool every_number) {
  std::vector<Family> families;
  std::map<std::string, std::size_t> places;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const auto [place, is_new] = places.emplace(pattern_of(names[index], every_number), families.size());
    if (is_new) families.push_back({names[index], {}});
    if (!is_new) families[place->second].name = place->first;
    families[place->second].members.push_back(index);
  }
  return families;
}

}  // namespace

std::vector<Family> families_of(const std::vector<std::string>& names) {
  // More than this, and the blocks hold numbered parts of their own, such as experts.
  constexpr std::size_t many = 64;
  const std::vector<Family> families = grouped(names, false);
  return families.size() > many ? grouped(names, true) : families;
}

bool is_included(const std::vector<std::string>& patterns, const std::string& name) {
  return patterns.empty() || matches_any(patterns, name);
}

void require_included(const std::vector<std::string>& patterns, const ReportReader& report) {
  const std::string* example = nullptr;
  for (const ReportColumn& column : report.columns()) {
    if (!is_per_tensor(column)) continue;
    const std::vector<std::string>& names = column.axes[0]->labels;
    if (std::ranges::any_of(names, [&](const std::string& name) { return is_included(patterns, name); })) return;
    example = &names.front();
  }
  if (example == nullptr) return;
  throw ArgumentError{fmt::format("No tensor matches --include {}. A pattern must match a whole name, such as {}.",
                                  in_quotes(patterns.front()), in_quotes(*example))};
}

}  // namespace spotter::cli
