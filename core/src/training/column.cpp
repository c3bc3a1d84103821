#include <algorithm>
#include <array>
#include <spotter/runtime/text.hpp>
#include <spotter/training/column.hpp>

#include "training/keys.hpp"

namespace spotter {
namespace {

constexpr std::array<std::string_view, 4> group_names{"data", "grad", "update", "output"};

/// All but the last part. A path of one part stays as it is.
std::string_view parent_of(std::string_view path) { return path.substr(0, path.rfind('/')); }

}  // namespace

std::string full_key(std::string_view key) {
  std::string full;
  detail::training::expand_key({}, key, full);
  detail::training::check_key(full);
  return full;
}

bool matches_key(const std::vector<std::string>& patterns, const std::string& key) {
  return matches_any(patterns, key) ||
         (parent_of(key) == "main" && matches_any(patterns, key.substr(key.rfind('/') + 1)));
}

std::string_view name_of(TensorGroup group) { return group_names.at(static_cast<std::size_t>(group)); }

ColumnInfo::ColumnInfo(std::string_view key, const Shape& shape, const Axes& axes)
    : key_{key},
      rank_{shape.rank()},
      is_number_{axes.empty() && shape.elements() == 1},
      is_array_{axes.empty() && rank_ > 0} {
  if (axes.empty() || axes[0]->labels.empty()) return;
  labels_ = axes[0]->name == "parameter" ? Labels::parameters
            : axes[0]->name == "layer"   ? Labels::layers
                                         : Labels::other;
  const std::string_view parent = parent_of(key);
  const auto* const known = std::ranges::find(group_names, parent.substr(parent.rfind('/') + 1));
  if (known != group_names.end()) group_ = static_cast<TensorGroup>(known - group_names.begin());
}

std::string_view ColumnInfo::source() const { return group_ ? parent_of(parent_of(key_)) : parent_of(key_); }

std::string ColumnInfo::sibling(std::string_view name) const {
  return std::string{key_.substr(0, key_.rfind('/') + 1)}.append(name);
}

}  // namespace spotter
