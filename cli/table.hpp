#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

namespace spotter::cli {

/// Cells in aligned columns. They must be printable already.
class Table {
 public:
  /// The first `text_columns` are aligned left, and the rest right.
  Table(std::vector<std::string> heading, std::size_t text_columns)
      : rows_{std::move(heading)}, text_columns_{text_columns} {}

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }

  [[nodiscard]] std::string text() const {
    std::vector<std::size_t> widths(rows_.front().size());
    for (const auto& row : rows_) {
      for (std::size_t column = 0; column < row.size(); ++column)
        widths[column] = std::max(widths[column], width_of(row[column]));
    }
    std::string all;
    for (const auto& row : rows_) {
      for (std::size_t column = 0; column < row.size(); ++column) {
        const std::string padding(widths[column] - width_of(row[column]), ' ');
        all += (column < text_columns_ ? row[column] + padding : padding + row[column]) + "  ";
      }
      all.erase(all.find_last_not_of(' ') + 1) += '\n';
    }
    return all;
  }

 private:
  /// In a terminal's columns: fmt pads to those.
  static std::size_t width_of(const std::string& cell) {
    const std::size_t room = 2 * cell.size();
    return room - (fmt::formatted_size("{:<{}}", cell, room) - cell.size());
  }

  std::vector<std::vector<std::string>> rows_;
  std::size_t text_columns_;
};

}  // namespace spotter::cli
