#pragma once

// Reading a report of any length in bounded memory.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <spotter/reporters/report_reader.hpp>

#include "support/clock_keys.hpp"

namespace spotter::cli {

/// Calls `visit(row, cells)` for each row of a column, in order. `read(begin, end)` gives a block of rows.
template <class Read, class Visit>
void for_each_row_read(const ReportColumn& column, const Read& read, Visit visit) {
  constexpr std::size_t cells_at_once = std::size_t{1} << 20;
  const auto width = static_cast<std::size_t>(column.shape.elements());
  // A power of two, so that blocks end where the file's chunks do.
  const std::size_t block = std::bit_floor(std::max<std::size_t>(cells_at_once / std::max<std::size_t>(width, 1), 1));
  for (std::size_t begin = 0; begin < column.iterations.size(); begin += block) {
    const std::size_t end = std::min(begin + block, column.iterations.size());
    const std::vector<double> cells = read(begin, end);
    for (std::size_t row = begin; row < end; ++row) visit(row, std::span{cells}.subspan((row - begin) * width, width));
  }
}

template <class Visit>
void for_each_row(const ReportReader& report, const ReportColumn& column, Visit visit) {
  for_each_row_read(
      column, [&](std::size_t begin, std::size_t end) { return report.read(column.key, begin, end); }, visit);
}

/// Whether it has a single number in each row, other than the run's own clock.
inline bool is_metric(const ReportColumn& column) {
  return column.info().is_number() && !column.constant && column.key != epoch_key && column.key != elapsed_time_key;
}

/// The report's attributes, and for each ParameterStatistics when it sampled the gradients, as names and texts.
inline std::vector<std::pair<std::string, std::string>> facts_of(const ReportReader& report) {
  std::vector<std::pair<std::string, std::string>> facts;
  for (const auto& [name, value] : report.attributes())
    facts.emplace_back(name, std::visit([](const auto& known) { return fmt::format("{}", known); }, value));
  for (const ReportColumn& column : report.columns()) {
    const ColumnInfo info = column.info();
    if (!column.constant || !info.is_number() || info.name() != "before_update") continue;
    std::string when = report.read(column.key, 0, 1).at(0) == 1 ? "sampled before the update"
                                                                : "sampled after the update, and so after any clipping";
    if (const ReportColumn* const since = report.find(column.key + "_since"))
      when += fmt::format(", since iteration {}", report.read(since->key, 0, 1).at(0));
    facts.emplace_back(info.sibling("grad"), when);
  }
  return facts;
}

}  // namespace spotter::cli
