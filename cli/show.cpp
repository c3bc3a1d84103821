#include <unistd.h>

#include <chrono>
#include <spotter/extensions/diagnosis.hpp>
#include <thread>

#include "commands.hpp"
#include "show_tensors.hpp"
#include "sparkline.hpp"
#include "support/clock_keys.hpp"
#include "support/text.hpp"
#include "support/thinned.hpp"
#include "table.hpp"
#include "tensor_names.hpp"

namespace spotter::cli {

using namespace detail::support;

namespace {

constexpr std::size_t bars_in_sparkline = 24;

double last_of(const ReportReader& report, const ReportColumn& column) {
  return report.read(column.key, column.iterations.size() - 1, column.iterations.size()).at(0);
}

std::string describe_run(const ReportReader& report, const std::filesystem::path& path) {
  std::string text = printable(path.string());
  if (const ReportColumn* const clock = report.find(elapsed_time_key)) {
    text += fmt::format(": iteration {}", clock->iterations.back());
    if (const ReportColumn* const epoch = report.find(epoch_key))
      text += fmt::format(", epoch {:.2f}", last_of(report, *epoch));
    text += fmt::format(", {:.1f} s", last_of(report, *clock));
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
  const std::vector<std::string> causes = detail::health::group_findings(all);
  for (const std::string& cause : std::span{causes}.first(std::min(causes.size(), max_shown)))
    text += fmt::format("  {}\n", cause);
  return text + (causes.size() > max_shown ? "  spotter check lists the rest.\n\n" : "\n");
}

/// Which extreme is the best, where the name tells.
std::string best_of(std::string_view name, const Thinned::Bucket& all) {
  const auto has = [name](std::initializer_list<const char*> words) {
    return std::ranges::any_of(words, [&](const char* word) { return name.find(word) != std::string::npos; });
  };
  const bool falls = has({"loss", "error", "perplexity"});
  if (std::isnan(all.low.y) || (!falls && !has({"accuracy", "precision", "recall", "reward"}))) return "";
  const Thinned::Point& best = falls ? all.low : all.high;
  return fmt::format("{} at {:.0f}", cell_text(best.y), best.x);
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
    table.add({printable(column.key), history.text(), cell_text(*last), best_of(column.info().name(), all),
               cell_text(all.low.y), cell_text(all.high.y)});
  }
  return table.text();
}

std::string describe(const ShowFlags& flags) {
  const ReportReader report{flags.report};
  require_included(flags.include, report);
  const std::string start = describe_findings(report) + describe_run(report, flags.report) + '\n';
  if (report.columns().empty()) return start + "There are no rows yet.\n";

  std::string arrays;
  for (const ReportColumn& column : report.columns()) {
    if (!column.info().is_array() || column.info().is_number()) continue;
    arrays += fmt::format("{}: {} records of {} {}\n", printable(column.key), column.iterations.size(),
                          name_of(column.dtype), to_string(column.shape));
  }
  const TensorText tensors = describe_tensors(report, flags);
  return start + tensors.standouts + describe_metrics(report) + tensors.tables + (arrays.empty() ? "" : '\n' + arrays);
}

}  // namespace

void show(const ShowFlags& flags) {
  std::optional<std::filesystem::file_time_type> shown;
  do {
    std::error_code missing;
    if (const auto changed = std::filesystem::last_write_time(flags.report, missing); changed != shown) {
      const std::string text = describe(flags);
      constexpr std::string_view clear_screen = "\x1b[H\x1b[2J";
      fmt::print("{}{}", flags.follow && isatty(STDOUT_FILENO) == 1 ? clear_screen : shown ? "\n" : "", text);
      if (std::fflush(stdout) != 0) return;
      shown = changed;
    }
    if (flags.follow) std::this_thread::sleep_for(std::chrono::milliseconds{500});
  } while (flags.follow);
}

}  // namespace spotter::cli
