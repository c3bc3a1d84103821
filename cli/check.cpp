#include <algorithm>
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
  Cursor(const ReportReader& report, const ReportColumn& column) : report_{&report}, column_{&column} {}

  static constexpr std::int64_t no_more_rows = INT64_MAX;

  [[nodiscard]] std::int64_t iteration() const {
    return row_ < column_->iterations.size() ? column_->iterations[row_] : no_more_rows;
  }

  /// Adds the row to `values`, unless nothing was reported in it, and moves on.
  void take(std::vector<Observation::Entry>& values) {
    constexpr std::size_t block_rows = 1024;
    if (row_ % block_rows == 0)
      block_ = report_->read(column_->key, row_, std::min(row_ + block_rows, column_->iterations.size()));
    const auto width = static_cast<std::size_t>(column_->shape.elements());
    const auto cells = std::span{block_}.subspan(row_++ % block_rows * width, width);
    if (std::ranges::all_of(cells, ReportReader::absent)) return;
    const Value value = column_->axes.empty()
                            ? Value{cells[0]}
                            : Value{TensorView{cells.data(), DType::float64, column_->shape}}.with_axes(column_->axes);
    values.push_back({column_->key, value, {}});
  }

 private:
  const ReportReader* report_;
  const ReportColumn* column_;
  std::size_t row_ = 0;
  std::vector<double> block_;
};

/// The run's own findings, which may rest on steps or rules that the report lacks, and those that the rules add.
std::vector<Finding> diagnose(const ReportReader& report, Diagnosis diagnosis) {
  std::vector<Finding> all = report.findings();
  std::erase_if(all, [&](const Finding& finding) { return diagnosis.ignores(finding); });
  std::vector<Cursor> cursors;
  for (const ReportColumn& column : report.columns()) {
    if (!column.constant && Diagnosis::reads(column.key, column.shape, column.axes))
      cursors.emplace_back(report, column);
  }
  while (!cursors.empty()) {
    const std::int64_t iteration = std::ranges::min_element(cursors, {}, &Cursor::iteration)->iteration();
    if (iteration == Cursor::no_more_rows) break;
    std::vector<Observation::Entry> values;
    for (Cursor& cursor : cursors) {
      if (cursor.iteration() == iteration) cursor.take(values);
    }
    if (iteration == 0) continue;
    for (Finding& finding : diagnosis.examine(iteration, values)) {
      const auto is_duplicate = [&](const Finding& known) {
        return known.rule == finding.rule && (known.tensor == finding.tensor || known.rule == "non-finite");
      };
      if (std::ranges::none_of(all, is_duplicate)) all.push_back(std::move(finding));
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
    for (const Finding& finding : findings) fmt::print("{}\n", to_string(finding));
    if (findings.empty()) fmt::print("No findings.\n");
  }
  return !findings.empty();
}

}  // namespace spotter::cli
