#include <algorithm>
#include <bit>
#include <set>
#include <spotter/extensions/diagnosis.hpp>
#include <spotter/reporters/report_reader.hpp>

#include "commands.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace spotter::cli {

using namespace detail::support;

namespace {

/// Walks down one column, a block of rows at a time.
class Cursor {
 public:
  Cursor(const ReportReader& report, const ReportColumn& column, std::size_t block_rows)
      : report_{&report}, column_{&column}, block_rows_{block_rows} {}

  static constexpr std::int64_t no_more_rows = INT64_MAX;

  [[nodiscard]] std::int64_t iteration() const {
    return row_ < column_->iterations.size() ? column_->iterations[row_] : no_more_rows;
  }

  /// Adds the row to `values`, unless nothing was reported in it, and moves on.
  void take(std::vector<Observation::Entry>& values) {
    if (row_ % block_rows_ == 0)
      block_ = report_->read(column_->key, row_, std::min(row_ + block_rows_, column_->iterations.size()));
    const auto width = static_cast<std::size_t>(column_->shape.elements());
    const auto cells = std::span{block_}.subspan(row_++ % block_rows_ * width, width);
    if (std::ranges::all_of(cells, ReportReader::absent)) return;
    const Value value = column_->axes.empty()
                            ? Value{cells[0]}
                            : Value{TensorView{cells.data(), DType::float64, column_->shape}}.with_axes(column_->axes);
    values.push_back({column_->key, value, {}});
  }

 private:
  const ReportReader* report_;
  const ReportColumn* column_;
  std::size_t block_rows_;
  std::size_t row_ = 0;
  std::vector<double> block_;
};

/// A cursor for each column that the rules read. Together their blocks take about 16 MB, or one row if that is more.
std::vector<Cursor> open_cursors(const ReportReader& report) {
  constexpr std::size_t max_cells = std::size_t{1} << 21;
  std::vector<const ReportColumn*> columns;
  std::size_t width = 1;
  for (const ReportColumn& column : report.columns()) {
    if (column.constant || !Diagnosis::reads(column.key, column.shape, column.axes)) continue;
    columns.push_back(&column);
    width += column.shape.elements();
  }
  // A power of two, so that blocks end where the file's chunks do.
  const std::size_t block_rows = std::bit_floor(std::clamp<std::size_t>(max_cells / width, 1, 1024));
  std::vector<Cursor> cursors;
  cursors.reserve(columns.size());
  for (const ReportColumn* column : columns) cursors.emplace_back(report, *column, block_rows);
  return cursors;
}

/// Equal for two findings that say the same. A run has only one "non-finite", whichever tensor it names.
std::pair<std::string, std::string> identity(const Finding& finding) {
  return {finding.rule, finding.rule == "non-finite" ? "" : finding.tensor};
}

/// The run's own findings, which may rest on steps or rules that the report lacks, and those that the rules add.
std::vector<Finding> diagnose(const ReportReader& report, Diagnosis diagnosis) {
  std::vector<Finding> all = report.findings();
  std::erase_if(all, [&](const Finding& finding) { return diagnosis.ignores(finding); });
  std::set<std::pair<std::string, std::string>> known;
  for (const Finding& finding : all) known.insert(identity(finding));
  std::vector<Cursor> cursors = open_cursors(report);
  while (!cursors.empty()) {
    const std::int64_t iteration = std::ranges::min_element(cursors, {}, &Cursor::iteration)->iteration();
    if (iteration == Cursor::no_more_rows) break;
    std::vector<Observation::Entry> values;
    for (Cursor& cursor : cursors) {
      if (cursor.iteration() == iteration) cursor.take(values);
    }
    if (iteration == 0) continue;
    for (Finding& finding : diagnosis.examine(iteration, values)) {
      if (known.insert(identity(finding)).second) all.push_back(std::move(finding));
    }
  }
  std::ranges::stable_sort(all, {}, &Finding::found_at);
  return all;
}

}  // namespace

bool check(const CheckFlags& flags) {
  const DiagnosisOptions options{.ignore = flags.ignore};
  const std::vector<Finding> findings = diagnose(ReportReader{flags.report}, Diagnosis{options});
  if (flags.json) {
    Json list = Json::array();
    for (const Finding& finding : findings) {
      list.push_back({{"rule", finding.rule},
                      {"tensor", finding.tensor},
                      {"iteration", finding.iteration},
                      {"message", finding.evidence + ' ' + finding.advice}});
    }
    fmt::print("{}\n", to_text(list));
  } else {
    for (const std::string& line : detail::health::group_findings(findings)) fmt::print("{}\n", line);
    if (findings.empty()) fmt::print("No findings.\n");
  }
  return !findings.empty();
}

}  // namespace spotter::cli
