#include <fmt/ranges.h>
#include <spotter/training/column.hpp>

#include <boost/algorithm/string/replace.hpp>
#include <spotter/runtime/error.hpp>
#include <utility>

#include "commands.hpp"
#include "rows.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace spotter::cli {

using namespace detail::support;

namespace {

/// Quoted where needed. A spreadsheet takes none of it for a formula, and a terminal none for a command.
std::string csv_text(std::string text) {
  const bool has_controls =
      std::ranges::any_of(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f || byte == 0xc2; });
  if (has_controls || !is_text(text)) text = printable(text);
  if (const std::size_t first = text.find_first_not_of(' ');
      first != std::string::npos && std::string_view{"=+-@"}.find(text[first]) != std::string_view::npos) {
    text.insert(0, 1, '\'');
  }
  return text.find_first_of(",;\"") == std::string::npos
             ? text
             : fmt::format("\"{}\"", boost::replace_all_copy(text, "\"", "\"\""));
}

/// Where a cell lies in its row: its labels, and its coordinate. Several coordinates give the cell's row-major index.
struct Place {
  std::optional<std::string> label;
  std::optional<double> coordinate;
};

Place place_of(const ReportColumn& column, std::int64_t cell) {
  Place place;
  std::int64_t index = 0;
  std::int64_t stride = 1;
  for (std::size_t dimension = column.shape.rank(); dimension-- > 0;) {
    const std::int64_t at = cell % column.shape[dimension];
    cell /= column.shape[dimension];
    const Axis* const axis = column.axes.empty() ? nullptr : column.axes[dimension].get();
    if (axis != nullptr && !axis->labels.empty()) {
      place.label = place.label ? axis->labels[at] + '/' + *place.label : axis->labels[at];
      continue;
    }
    index += at * std::exchange(stride, stride * column.shape[dimension]);
    place.coordinate = axis != nullptr && !place.coordinate ? axis->coordinates[at] : static_cast<double>(index);
  }
  return place;
}

class Writer {
 public:
  explicit Writer(bool json) : json_{json} {
    fmt::print("{}", json ? "[" : "iteration,key,parameter,coordinate,value\n");
  }

  void write(const ReportReader& report, const ReportColumn& column) {
    std::vector<std::string> cell_fields;
    cell_fields.reserve(column.shape.elements());
    for (std::int64_t cell = 0; cell < column.shape.elements(); ++cell)
      cell_fields.push_back(fields_of(column.key, place_of(column, cell)));
    for_each_row(report, column, [&](std::size_t row, std::span<const double> cells) {
      for (std::size_t cell = 0; cell < cells.size(); ++cell) {
        if (ReportReader::absent(cells[cell])) continue;
        if (json_) {
          fmt::print("{}\n{{\"iteration\":{},{},\"value\":{}}}", std::exchange(started_, true) ? "," : "",
                     column.iterations[row], cell_fields[cell], number(cells[cell]));
        } else {
          fmt::print("{},{},{}\n", column.iterations[row], cell_fields[cell], number(cells[cell]));
        }
      }
    });
  }

  void finish() const { fmt::print("{}", json_ ? "\n]\n" : ""); }

 private:
  [[nodiscard]] std::string number(double value) const {
    if (std::isfinite(value)) return fmt::format("{}", value);
    return json_ ? to_text(json_number(value)) : std::isnan(value) ? "NaN" : value > 0 ? "Inf" : "-Inf";
  }

  /// The fields that a cell has in every row.
  [[nodiscard]] std::string fields_of(const std::string& key, const Place& place) const {
    const std::string coordinate = place.coordinate ? number(*place.coordinate) : json_ ? "null" : "";
    if (!json_) return fmt::format("{},{},{}", csv_text(key), csv_text(place.label.value_or("")), coordinate);
    return fmt::format(R"("key":{},"parameter":{},"coordinate":{})", to_text(key),
                       place.label ? to_text(*place.label) : "null", coordinate);
  }

  bool json_;
  bool started_ = false;
};

}  // namespace

void export_rows(const ExportFlags& flags) {
  const ReportReader report{flags.report};
  std::vector<const ReportColumn*> chosen;
  for (const ReportColumn& column : report.columns()) {
    const bool is_array = column.axes.empty() && !column.info().is_number();
    if (flags.keys.empty() ? !is_array : matches_key(flags.keys, column.key)) chosen.push_back(&column);
  }
  if (chosen.empty() && !flags.keys.empty()) {
    throw ArgumentError{fmt::format("No key of {} matches {}. A pattern must match a whole key, as 'main/*' does.",
                                    in_quotes(flags.report.string()), in_quotes(flags.keys.front()))};
  }
  Writer writer{flags.format == "json"};
  for (const ReportColumn* column : chosen) writer.write(report, *column);
  writer.finish();
}

}  // namespace spotter::cli
