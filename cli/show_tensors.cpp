#include "show_tensors.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <map>
#include <set>
#include <spotter/runtime/error.hpp>

#include "sparkline.hpp"
#include "standouts.hpp"
#include "support/text.hpp"
#include "table.hpp"
#include "tensor_names.hpp"

namespace spotter::cli {
namespace {

constexpr std::size_t bars_in_sparkline = 12;
/// A table with more rows is large: a terminal gets `rows_in_terminal` of them.
constexpr std::size_t large_table = 40, rows_in_terminal = 20;
constexpr std::size_t max_standouts = 8;

/// The columns of one table that have one number for each label.
struct TensorTable {
  [[nodiscard]] const std::vector<std::string>& labels() const { return columns.front()->axes[0]->labels; }
  [[nodiscard]] std::string title_of(const Quantity& column) const { return column.key.substr(name.size() + 1); }

  /// By its title, such as "grad/l2", or by its key.
  [[nodiscard]] const Quantity* find(const std::string& title) const {
    const auto found = std::ranges::find_if(
        columns, [&](const Quantity* column) { return column->key == title || title_of(*column) == title; });
    return found != columns.end() ? *found : nullptr;
  }

  std::string name;
  std::vector<const Quantity*> columns;
};

/// The rows that --include keeps, in the order of --sort: NaN first, then by falling magnitude, and absent cells last.
std::vector<std::size_t> choose_rows(const TensorTable& table, const ShowFlags& flags) {
  std::vector<std::size_t> rows;
  for (std::size_t row = 0; row < table.labels().size(); ++row) {
    if (is_included(flags.include, table.labels()[row])) rows.push_back(row);
  }
  if (flags.sort == "name") {
    // Numbers within names are compared as numbers.
    const auto name = [&](std::size_t row) { return table.labels()[row].c_str(); };
    std::ranges::sort(rows, [&](std::size_t a, std::size_t b) { return strverscmp(name(a), name(b)) < 0; });
  } else if (const Quantity* const column = table.find(flags.sort)) {
    const std::vector<double> values = latest(*column);
    std::ranges::stable_sort(rows, std::greater{}, [&](std::size_t row) {
      const double value = values[row];
      return std::isnan(value) ? std::pair{is_absent(value) ? -1 : 1, 0.0} : std::pair{0, std::abs(value)};
    });
  }
  return rows;
}

/// Of the many columns of statistics, those that fit a terminal. Any other table shows all that was reported.
std::vector<const Quantity*> choose_columns(const ReportReader& report, const TensorTable& table,
                                            const std::string& sort) {
  std::vector<const Quantity*> chosen;
  for (const char* name : {"size", "data/mean", "data/std", "data/absmax", "data/zeros", "grad/l2", "grad/absmax",
                           "grad/zeros", "update/l2", "output/mean", "output/std", "output/dead", "output/saturated"}) {
    if (const Quantity* const column = table.find(name)) chosen.push_back(column);
  }
  if (chosen.size() <= 3) {
    chosen = table.columns;
    std::erase_if(chosen, [&](const Quantity* column) { return report.find(column->key) == nullptr; });
  }
  const Quantity* const sorted = table.find(sort);
  if (sorted != nullptr && std::ranges::count(chosen, sorted) == 0) chosen.push_back(sorted);
  return chosen;
}

std::string describe_table(const ReportReader& report, const TensorTable& table, const ShowFlags& flags) {
  std::vector<std::size_t> rows = choose_rows(table, flags);
  const std::size_t matching = rows.size();
  if (matching == 0) return "";
  const std::size_t limit =
      flags.rows.value_or(matching > large_table && isatty(STDOUT_FILENO) == 1 ? rows_in_terminal : 0);
  if (limit > 0 && limit < matching) rows.resize(limit);

  std::vector<std::string> heading;
  std::vector<std::vector<std::string>> cells(rows.size());
  const auto add_column = [&](const std::string& title, const std::function<std::string(std::size_t)>& cell) {
    heading.push_back(printable(title));
    for (std::size_t place = 0; place < rows.size(); ++place) cells[place].push_back(cell(rows[place]));
  };
  const Quantity* const marks = table.find("frozen");
  const std::vector<double> frozen = marks != nullptr
                                         ? marks->read(marks->iterations.size() - 1, marks->iterations.size())
                                         : std::vector<double>(table.labels().size());
  add_column(table.columns.front()->axes[0]->name,
             [&](std::size_t row) { return printable(table.labels()[row]) + (frozen[row] == 1 ? " (frozen)" : ""); });
  if (const Quantity* const norm = table.find("grad/l2")) {
    std::vector<Sparkline> histories(table.labels().size(), {norm->iterations.size(), bars_in_sparkline});
    for_each_row(*norm, [&](std::size_t sample, std::span<const double> norms) {
      for (const std::size_t row : rows) histories[row].add(sample, norms[row]);
    });
    add_column("grad/l2 history", [&](std::size_t row) { return histories[row].text(); });
  }
  const std::size_t text_columns = heading.size();
  for (const Quantity* column : choose_columns(report, table, flags.sort)) {
    const std::vector<double> values = latest(*column);
    add_column(table.title_of(*column), [&](std::size_t row) {
      const bool whole = column->dtype == DType::int64 && std::isfinite(values[row]);
      return whole ? fmt::format("{:.0f}", values[row]) : cell_text(values[row]);
    });
  }
  std::vector<double> not_finite;
  for (const Quantity* column : table.columns) {
    if (column->info().name() != "non_finite") continue;
    const std::vector<double> counts = latest(*column);
    not_finite.resize(counts.size());
    for (const std::size_t row : rows) not_finite[row] += counts[row] > 0 ? counts[row] : 0;
  }
  if (!not_finite.empty())
    add_column("NaN or Inf", [&](std::size_t row) { return fmt::format("{:.0f}", not_finite[row]); });

  Table text{heading, text_columns};
  for (auto& row : cells) text.add(std::move(row));
  const std::size_t hidden = matching - rows.size();
  return fmt::format("\n{} at iteration {}\n{}{}", printable(table.name), table.columns.front()->iterations.back(),
                     text.text(), hidden > 0 ? fmt::format("... and {} more. --rows 0 lists all.\n", hidden) : "");
}

std::string describe_standouts(const TensorTable& table, const ShowFlags& flags) {
  if (table.labels().size() <= large_table || !is_per_tensor(*table.columns.front())) return "";
  std::vector<Standout> all = find_standouts(table.columns);
  std::erase_if(all, [&](const Standout& one) { return !is_included(flags.include, table.labels()[one.row]); });
  if (all.empty()) return "";
  Table text{{"stands out in " + printable(table.name), fmt::format("over the last {} samples", standout_samples)}, 2};
  for (const Standout& one : std::span{all}.first(std::min(all.size(), max_standouts)))
    text.add({printable(table.labels()[one.row]), one.reason});
  return text.text() +
         (all.size() > max_standouts ? fmt::format("... and {} more.\n\n", all.size() - max_standouts) : "\n");
}

}  // namespace

TensorText describe_tensors(const ReportReader& report, const ShowFlags& flags) {
  const std::vector<Quantity> quantities = quantities_of(report);
  std::map<std::pair<std::string, std::string>, TensorTable> tables;
  std::set<std::string> titles;
  bool can_sort = flags.sort.empty() || flags.sort == "name";
  for (const Quantity& column : quantities) {
    if (!column.info().is_per_label()) continue;
    const std::string name{column.info().table()};
    TensorTable& table = tables.try_emplace({name, column.axes[0]->name}, TensorTable{name, {}}).first->second;
    table.columns.push_back(&column);
    titles.insert(printable(table.title_of(column)));
    can_sort = can_sort || table.find(flags.sort) != nullptr;
  }
  if (!can_sort && !tables.empty()) {
    throw ArgumentError{fmt::format("No table has a column {} to sort by. Choose name, or one of: {}.",
                                    in_quotes(flags.sort), fmt::join(titles, ", "))};
  }
  TensorText text;
  for (const auto& [name, table] : tables) {
    text.standouts += describe_standouts(table, flags);
    text.tables += describe_table(report, table, flags);
  }
  return text;
}

}  // namespace spotter::cli
