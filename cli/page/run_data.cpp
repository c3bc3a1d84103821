#include "page/run_data.hpp"

#include <map>
#include <numeric>
#include <set>
#include <spotter/reporters/images.hpp>

#include "page/packing.hpp"
#include "page/thinning.hpp"
#include "tensor_names.hpp"

namespace spotter::cli {
namespace {

// The most that these take of a run's bytes. Tables get the rest.
constexpr double for_curves = 0.2;
constexpr double for_images = 0.15;

/// With more series than this for each label, as a histogram has, a column is left out if it does not fit.
constexpr std::size_t max_narrow = 16;

Value as_value(const ReportColumn& column, const std::function<std::vector<double>()>& read) {
  return Value::derive({}, column.shape, column.dtype,
                       [read](auto, auto pixels) { std::ranges::copy(read(), pixels.begin()); });
}

bool holds_images(const ReportColumn& column) { return column.axes.empty() && is_image(as_value(column, {})); }

/// The last image under each key, and as many evenly spread earlier ones as there is room for.
Json images(const ReportReader& report, double bytes) {
  constexpr double max_frames = 40;
  std::vector<const ReportColumn*> columns;
  for (const ReportColumn& column : report.columns()) {
    if (holds_images(column)) columns.push_back(&column);
  }
  Json all = Json::array();
  for (const ReportColumn* column : columns) {
    const auto frame = [&](std::size_t row) {
      const std::string png = to_png(as_value(*column, [&] { return report.read(column->key, row, row + 1); }));
      return Json{{"iteration", column->iterations[row]}, {"png", base64(png)}};
    };
    const std::size_t last = column->iterations.size() - 1;
    const Json latest = frame(last);
    const double room = bytes / static_cast<double>(columns.size() * to_text(latest).size());
    const std::size_t earlier = std::min(static_cast<std::size_t>(std::clamp(room - 1, 0.0, max_frames)), last);
    Json frames = Json::array();
    for (std::size_t index = 0; index < earlier; ++index) frames.push_back(frame(index * last / earlier));
    frames.push_back(latest);
    all.push_back({{"key", column->key}, {"frames", std::move(frames)}});
  }
  return all;
}

/// The labels or coordinates along a dimension, or for a plain array the indices.
std::vector<std::string> names_along(const ReportColumn& column, std::size_t dimension) {
  const Axis* const axis = column.axes.empty() ? nullptr : column.axes[dimension].get();
  if (axis != nullptr && !axis->labels.empty()) return axis->labels;
  std::vector<std::string> names(column.shape[dimension]);
  for (std::size_t index = 0; index < names.size(); ++index)
    names[index] = axis != nullptr ? fmt::format("{}", axis->coordinates[index]) : std::to_string(index);
  return names;
}

/// A name for each series of one label: "50" for the median, "2, 0" in an array of three dimensions.
std::vector<std::string> part_names(const ReportColumn& column) {
  std::vector<std::string> parts{""};
  for (std::size_t dimension = 1; dimension < column.shape.rank(); ++dimension) {
    const std::vector<std::string> names = names_along(column, dimension);
    for (const std::string& start : std::exchange(parts, {})) {
      for (const std::string& name : names) parts.push_back(dimension > 1 ? fmt::format("{}, {}", start, name) : name);
    }
  }
  return parts;
}

/// How many bytes each series of a column deserves, beside the others. The page shows the heavier first.
double weight_of(const Quantity& column) {
  constexpr double opening = 30, leading = 8, fan = 3;
  const ColumnInfo info = column.info();
  const std::string_view name = info.name();
  const auto among = [name](std::initializer_list<std::string_view> names) { return std::ranges::count(names, name); };
  const bool flows = info.group() == TensorGroup::grad || info.group() == TensorGroup::output;
  if (info.group() == TensorGroup::update ? name == "ratio" : name == "rms" && flows) return opening;
  if (info.is(Statistic::percentiles)) return fan;
  const bool lesser = among({"mean", "std", "min", "max", "l1", "l2", "zeros", "nonzeros", "nans", "posinfs", "neginfs",
                             "size", "frozen", "batches", "channel_absmax_index", "channel_rms_index"}) > 0;
  return !info.is_per_label() || (lesser && is_per_tensor(column)) ? 1 : leading;
}

/// Adds columns to a run's JSON, with the axes of their labels.
class ColumnWriter {
 public:
  ColumnWriter(Json& run, const RunRequest& request) : run_{run}, request_{request} {}

  /// Shares `bytes` among the columns by weight, and returns what is left. What one does not need goes to the later.
  double write(std::vector<const Quantity*> columns, double bytes) {
    // Counts of NaN and Inf are nearly all zero, and take no room.
    const auto need = [](const Quantity* column) {
      const std::string_view name = column->info().name();
      const bool rare = name == "non_finite" || name == "nans" || name.ends_with("infs");
      return rare ? 0 : static_cast<double>(column->iterations.size()) / weight_of(*column);
    };
    std::ranges::stable_sort(columns, {}, need);
    const auto claim = [this](const Quantity& column) {
      return weight_of(column) * static_cast<double>(std::min(series_in(column), max_narrow * rows_of(column).size()));
    };
    double claims = 0;
    for (const Quantity* column : columns) claims += claim(*column);
    for (const Quantity* column : columns) {
      if (claim(*column) == 0) continue;
      const double share = std::max(bytes, 0.0) * claim(*column) / claims;
      claims -= claim(*column);
      bytes -= write(*column, share);
    }
    return bytes;
  }

 private:
  /// The places along the first dimension that are kept.
  const std::vector<std::size_t>& rows_of(const Quantity& column) {
    const auto [found, is_new] = rows_.try_emplace(&column);
    const auto count = static_cast<std::size_t>(column.shape.rank() > 0 ? column.shape[0] : 1);
    const bool tensors = is_per_tensor(column);
    for (std::size_t row = 0; is_new && row < std::min(count, max_labels); ++row) {
      if (!tensors || is_included(request_.include, column.axes[0]->labels[row])) found->second.push_back(row);
    }
    return found->second;
  }

  static std::size_t parts_in(const Quantity& column) {
    return column.shape.rank() > 0 ? column.shape.elements() / std::max<std::int64_t>(column.shape[0], 1) : 1;
  }

  std::size_t series_in(const Quantity& column) { return rows_of(column).size() * parts_in(column); }

  std::size_t axis_of(const Quantity& column) {
    const void* const identity = column.axes.empty() ? static_cast<const void*>(&column) : column.axes[0].get();
    const auto [found, is_new] = axes_.emplace(identity, axes_.size());
    if (!is_new) return found->second;
    const std::vector<std::string> all = names_along(column, 0);
    std::vector<std::string> labels;
    for (const std::size_t row : rows_of(column)) labels.push_back(all[row]);
    Json families = Json::array();
    if (column.info().labels() != Labels::none) {
      for (const Family& family : families_of(labels))
        families.push_back({{"name", family.name}, {"members", family.members}});
    }
    run_["axes"].push_back(
        {{"name", column.axes.empty() ? "index" : column.axes[0]->name}, {"labels", labels}, {"families", families}});
    return found->second;
  }

  /// Returns the bytes that it took.
  double write(const Quantity& column, double bytes) {
    constexpr double in_base64 = 4.0 / 3, bytes_in_least_series = 4, bytes_with_label = 12;
    const std::size_t parts = parts_in(column);
    const auto series = static_cast<double>(series_in(column));
    const bool optional = parts > max_narrow || (!is_per_tensor(column) && series > max_narrow);
    if (optional && series * (is_per_tensor(column) ? bytes_in_least_series : bytes_with_label) > bytes) {
      run_["left_out"].push_back(column.key);
      return 0;
    }
    ThinningRequest request{{}, bytes / in_base64, request_.marks};
    for (const std::size_t row : rows_of(column)) {
      for (std::size_t part = 0; part < parts; ++part) request.cells.push_back(row * parts + part);
    }
    const ThinnedColumn thinned = thin(column, request);
    const ColumnInfo info = column.info();
    Json entry{{"key", column.key},
               {"table", info.table()},
               {"name", info.name()},
               {"stem", info.sibling("")},
               {"per_tensor", is_per_tensor(column)},
               {"grouped", info.group().has_value()},
               {"rows", column.iterations.size()},
               {"buckets", thinned.buckets},
               {"weight", weight_of(column)},
               {"constant", column.constant},
               {"parts", part_names(column)},
               {"packed", base64(thinned.packed)}};
    const std::size_t known_axes = axes_.size();
    if (!info.is_number()) entry["axis"] = axis_of(column);
    const std::size_t size =
        to_text(entry).size() + (axes_.size() > known_axes ? to_text(run_["axes"].back()).size() : 0);
    run_["columns"].push_back(std::move(entry));
    return static_cast<double>(size);
  }

  /// As many as a table can have. A longer array does not fit, and is left out.
  static constexpr std::size_t max_labels = 1'000'000;

  Json& run_;
  const RunRequest& request_;
  std::map<const Quantity*, std::vector<std::size_t>> rows_;
  std::map<const void*, std::size_t> axes_;
};

Json describe(const ReportReader& report, const std::string& name) {
  Json run{{"name", name}};
  for (const char* list : {"attributes", "findings", "axes", "columns", "left_out"}) run[list] = Json::array();
  for (const auto& [key, value] : facts_of(report)) run["attributes"].push_back(Json::array({key, value}));
  std::int64_t first = report.columns().empty() ? 0 : INT64_MAX, last = 0;
  for (const ReportColumn& column : report.columns()) {
    const std::size_t rows = column.iterations.size();
    first = std::min(first, column.iterations.front());
    last = std::max(last, column.iterations.back());
    if (!column.info().is_number() || is_metric(column) || column.info().name().starts_with("before_update")) continue;
    const double latest = report.read(column.key, rows - 1, rows).at(0);
    if (column.constant) run["attributes"].push_back(Json::array({column.key, fmt::format("{}", latest)}));
    if (!column.constant) run[column.key] = latest;
  }
  run["span"] = {first, last};
  for (const Finding& finding : report.findings()) {
    run["findings"].push_back({{"rule", finding.rule},
                               {"tensor", finding.tensor},
                               {"iteration", finding.iteration},
                               {"evidence", finding.evidence},
                               {"advice", finding.advice}});
  }
  return run;
}

}  // namespace

Json run_data(const ReportReader& report, RunRequest request) {
  constexpr std::size_t max_marked_rules = 4;
  std::set<std::string> rules;
  for (const Finding& finding : report.findings()) {
    if (rules.size() < max_marked_rules && rules.insert(finding.rule).second)
      request.marks.push_back(finding.iteration);
  }
  Json run = describe(report, request.name);
  run["images"] = images(report, request.bytes * for_images);

  const std::vector<Quantity> quantities = quantities_of(report);
  std::vector<const Quantity*> curves, tables;
  for (const Quantity& column : quantities) {
    const ColumnInfo info = column.info();
    if (is_metric(column)) curves.push_back(&column);
    // A hash has no shape to draw.
    const bool hashes = info.name() == "fingerprint" && is_per_tensor(column);
    if (!info.is_number() && !holds_images(column) && !hashes) tables.push_back(&column);
  }
  const double left = request.bytes * (1 - for_curves) - static_cast<double>(to_text(run).size());
  ColumnWriter writer{run, request};
  writer.write(tables, left + writer.write(curves, request.bytes * for_curves));
  return run;
}

}  // namespace spotter::cli
