#pragma once

#include <spotter/extensions/diagnosis.hpp>
#include <unordered_map>

namespace spotter::detail::health {

/// Finds tensors by name in constant time. Tables mostly list them in the same order, so it tries the row after the
/// last match, and builds an index only if that fails.
class RowFinder {
 public:
  /// Rows that are added later are not found.
  explicit RowFinder(const std::vector<TensorHealth>& table) : table_{&table}, size_{table.size()} {}

  [[nodiscard]] std::optional<std::size_t> row_of(const std::string& name) {
    if (next_ < size_ && (*table_)[next_].name == name) return next_++;
    if (rows_.empty()) {
      for (std::size_t row = 0; row < size_; ++row) rows_.emplace((*table_)[row].name, row);
    }
    const auto found = rows_.find(name);
    if (found == rows_.end()) return std::nullopt;
    next_ = found->second + 1;
    return found->second;
  }

  /// Null if it is missing.
  [[nodiscard]] const TensorHealth* find(const std::string& name) {
    const std::optional<std::size_t> row = row_of(name);
    return row ? &(*table_)[*row] : nullptr;
  }

 private:
  const std::vector<TensorHealth>* table_;
  std::size_t size_;
  std::size_t next_ = 0;
  std::unordered_map<std::string, std::size_t> rows_;
};

}  // namespace spotter::detail::health
