#pragma once

// Choosing and grouping tensors by their names.

#include <spotter/reporters/report_reader.hpp>
#include <string>
#include <vector>

namespace spotter::cli {

/// Tensors whose names differ only in the number of their block, such as "blocks.*.mlp.weight".
struct Family {
  std::string name;
  /// Indices of the names, in their order.
  std::vector<std::size_t> members;
};

/// In order of appearance. A tensor that is alone in its family gives it its name.
std::vector<Family> families_of(const std::vector<std::string>& names);

/// Whether the labels of a column name parameters or layers, and not something of the user's own.
inline bool is_per_tensor(const ReportColumn& column) {
  return column.info().labels() == Labels::parameters || column.info().labels() == Labels::layers;
}

/// Whether --include keeps the name: it matches a shell pattern, or there is none.
bool is_included(const std::vector<std::string>& patterns, const std::string& name);

/// Throws ArgumentError if the report has tensors, and the patterns leave none of them.
void require_included(const std::vector<std::string>& patterns, const ReportReader& report);

}  // namespace spotter::cli
