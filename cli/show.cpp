#include <unistd.h>

#include <array>
#include <chrono>
#include <map>
#include <thread>

#include "commands.hpp"
#include "rows.hpp"
#include "support/text.hpp"
#include "support/thinned.hpp"
#include "table.hpp"

namespace spotter::cli {

using namespace detail::support;

namespace {

constexpr std::size_t bars_in_sparkline = 24;

std::string number(double value) { return ReportReader::absent(value) ? "" : fmt::format("{:.4g}", value); }

/// A bar for the mean over each of some equal buckets of rows; "!" where that is not finite.
class Sparkline {
 public:
  Sparkline(std::size_t rows, std::size_t length) : rows_{rows}, sums_(std::min(rows, length)), counts_(sums_.size()) {}

  void add(std::size_t row, double value) {
    if (ReportReader::absent(value)) return;
    sums_[row * sums_.size() / rows_] += value;
    ++counts_[row * sums_.size() / rows_];
  }

  [[nodiscard]] std::string text() const {
    static constexpr std::array<std::string_view, 8> bars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    // In float, so that the rounding of sums does not make a constant look as if it moved.
    const auto mean = [&](std::size_t index) { return double{static_cast<float>(sums_[index] / counts_[index])}; };
    double low = INFINITY;
    double high = -low;
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      if (std::isfinite(mean(index)))
        std::tie(low, high) = std::pair{std::min(low, mean(index)), std::max(high, mean(index))};
    }
    std::string line;
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      const double height = high > low ? (mean(index) - low) / (high - low) * (bars.size() - 1) : 0;
      line += counts_[index] == 0 ? " " : std::isfinite(mean(index)) ? bars.at(std::lround(height)) : "!";
    }
    return line;
  }

 private:
  std::size_t rows_;
  std::vector<double> sums_, counts_;
};

/// The latest value of each cell, looking back only as far as one may be missing.
std::vector<double> latest(const ReportReader& report, const ReportColumn& column) {
  constexpr std::size_t max_rows = 64;
  const std::size_t rows = column.iterations.size();
  const auto width = static_cast<std::size_t>(column.shape.elements());
  const std::vector<double> cells = report.read(column.key, rows - std::min(rows, max_rows), rows);
  std::vector<double> found(cells.begin(), cells.begin() + static_cast<std::ptrdiff_t>(width));
  for (std::size_t cell = width; cell < cells.size(); ++cell) {
    if (!ReportReader::absent(cells[cell])) found[cell % width] = cells[cell];
  }
  return found;
}

std::string describe_run(const ReportReader& report, const std::filesystem::path& path) {
  std::string text = printable(path.string());
  if (const ReportColumn* const clock = report.find(elapsed_time_key)) {
    text += fmt::format(": iteration {}", clock->iterations.back());
    if (const ReportColumn* const epoch = report.find(epoch_key))
      text += fmt::format(", epoch {:.2f}", latest(report, *epoch).at(0));
    text += fmt::format(", {:.1f} s", latest(report, *clock).at(0));
  }
  text += '\n';
  for (const auto& [name, value] : facts_of(report)) {
    if (name.starts_with("spotter_") || name == "device") continue;
    text += fmt::format("  {:<20}{}\n", printable(name) + ' ', printable(value));
  }
  return text;
}

std::string describe_findings(const ReportReader& report) {
  constexpr std::size_t max_shown = 10;
  const std::span<const Finding> all = report.findings();
  if (all.empty()) return "";
  std::string text = fmt::format("{} finding{}\n", all.size(), all.size() == 1 ? "" : "s");
  for (const Finding& finding : all.first(std::min(all.size(), max_shown)))
    text += fmt::format("  {}\n", to_string(finding));
  return text + (all.size() > max_shown ? "  spotter check lists the rest.\n\n" : "\n");
}

/// Which extreme is the best, where the name tells.
std::string best_of(std::string_view name, const Thinned::Bucket& all) {
  const auto has = [name](std::initializer_list<const char*> words) {
    return std::ranges::any_of(words, [&](const char* word) { return name.find(word) != std::string::npos; });
  };
  const bool falls = has({"loss", "error", "perplexity"});
  if (std::isnan(all.low.y) || (!falls && !has({"accuracy", "precision", "recall", "reward"}))) return "";
  const Thinned::Point& best = falls ? all.low : all.high;
  return fmt::format("{} at {:.0f}", number(best.y), best.x);
}

std::string describe_metrics(const ReportReader& report) {
  Table table{{"metric", "history", "latest", "best", "min", "max"}, 2};
  for (const ReportColumn& column : report.columns()) {
    if (!is_metric(column)) continue;
    Sparkline history{column.iterations.size(), bars_in_sparkline};
    Thinned::Bucket all;
    std::optional<double> last;
    for_each_row(report, column, [&](std::size_t row, std::span<const double> cells) {
      if (ReportReader::absent(cells[0])) return;
      history.add(row, last.emplace(cells[0]));
      const Thinned::Point point{static_cast<double>(column.iterations[row]), cells[0]};
      if (std::isfinite(point.y)) all.join({.low = point, .high = point});
    });
    if (!last) continue;
    table.add({printable(column.key), history.text(), number(*last), best_of(column.info().name(), all),
               number(all.low.y), number(all.high.y)});
  }
  return table.text();
}

/// Of the many columns of statistics, those that fit a terminal. Any other table shows all that it has.
std::vector<const ReportColumn*> choose_columns(const ReportReader& report, const std::string& table,
                                                const std::vector<const ReportColumn*>& all) {
  std::vector<const ReportColumn*> chosen;
  for (const char* name : {"size", "data/mean", "data/std", "data/absmax", "data/zeros", "grad/l2", "grad/absmax",
                           "grad/zeros", "update/l2", "output/mean", "output/std", "output/dead", "output/saturated"}) {
    const auto found = std::ranges::find(all, report.find(table + '/' + name));
    if (found != all.end()) chosen.push_back(*found);
  }
  return chosen.size() > 3 ? chosen : all;
}

bool counts_non_finite(const ColumnInfo& column) {
  return column.is(Statistic::nans) || column.is(Statistic::posinfs) || column.is(Statistic::neginfs);
}

std::string describe_layers(const ReportReader& report, const std::string& name,
                            const std::vector<const ReportColumn*>& all) {
  const std::vector<std::string>& labels = all.front()->axes[0]->labels;
  std::vector<std::string> heading{printable(all.front()->axes[0]->name)};
  std::vector<std::vector<std::string>> rows;
  rows.reserve(labels.size());
  for (const std::string& label : labels) rows.push_back({printable(label)});
  const auto add_column = [&](const std::string& title, auto cell) {
    heading.push_back(printable(title));
    for (std::size_t row = 0; row < rows.size(); ++row) rows[row].push_back(cell(row));
  };

  if (const auto norm = std::ranges::find(all, report.find(name + "/grad/l2")); norm != all.end()) {
    std::vector<Sparkline> histories(labels.size(), {(*norm)->iterations.size(), bars_in_sparkline / 2});
    for_each_row(report, **norm, [&](std::size_t row, std::span<const double> cells) {
      for (std::size_t cell = 0; cell < cells.size(); ++cell) histories[cell].add(row, cells[cell]);
    });
    add_column("grad/l2 history", [&](std::size_t row) { return histories[row].text(); });
  }
  const std::size_t text_columns = heading.size();
  for (const ReportColumn* column : choose_columns(report, name, all)) {
    const std::vector<double> values = latest(report, *column);
    add_column(column->key.substr(name.size() + 1), [&](std::size_t row) {
      return column->dtype == DType::int64 && std::isfinite(values[row]) ? fmt::format("{:.0f}", values[row])
                                                                         : number(values[row]);
    });
  }
  std::vector<double> not_finite;
  for (const ReportColumn* column : all) {
    if (!counts_non_finite(column->info())) continue;
    const std::vector<double> counts = latest(report, *column);
    not_finite.resize(counts.size());
    for (std::size_t row = 0; row < counts.size(); ++row) not_finite[row] += counts[row] > 0 ? counts[row] : 0;
  }
  if (!not_finite.empty())
    add_column("NaN or Inf", [&](std::size_t row) { return fmt::format("{:.0f}", not_finite[row]); });

  Table table{heading, text_columns};
  for (auto& row : rows) table.add(std::move(row));
  return fmt::format("{} at iteration {}\n{}", printable(name), all.front()->iterations.back(), table.text());
}

std::string describe(const std::filesystem::path& path) {
  const ReportReader report{path};
  std::string text = describe_findings(report) + describe_run(report, path) + '\n';
  if (report.columns().empty()) return text + "There are no rows yet.\n";
  text += describe_metrics(report);

  std::map<std::pair<std::string, std::string>, std::vector<const ReportColumn*>> tables;
  std::string arrays;
  for (const ReportColumn& column : report.columns()) {
    const ColumnInfo info = column.info();
    if (info.is_per_label()) tables[{std::string{info.table()}, column.axes[0]->name}].push_back(&column);
    if (!info.is_array() || info.is_number()) continue;
    arrays += fmt::format("{}: {} records of {} {}\n", printable(column.key), column.iterations.size(),
                          name_of(column.dtype), to_string(column.shape));
  }
  for (const auto& [name, columns] : tables) text += '\n' + describe_layers(report, name.first, columns);
  return arrays.empty() ? text : text + '\n' + arrays;
}

}  // namespace

void show(const ShowFlags& flags) {
  std::optional<std::filesystem::file_time_type> shown;
  do {
    std::error_code missing;
    if (const auto changed = std::filesystem::last_write_time(flags.report, missing); changed != shown) {
      const std::string text = describe(flags.report);
      constexpr std::string_view clear_screen = "\x1b[H\x1b[2J";
      fmt::print("{}{}", flags.follow && isatty(STDOUT_FILENO) == 1 ? clear_screen : shown ? "\n" : "", text);
      if (std::fflush(stdout) != 0) return;
      shown = changed;
    }
    if (flags.follow) std::this_thread::sleep_for(std::chrono::milliseconds{500});
  } while (flags.follow);
}

}  // namespace spotter::cli
