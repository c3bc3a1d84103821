#include "page/run_data.hpp"

#include <fmt/format.h>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <numeric>
#include <spotter/reporters/images.hpp>

#include "rows.hpp"
#include "support/thinned.hpp"

namespace spotter::cli {
namespace {

// Shares of a run's bytes.
constexpr double for_curves = 0.15;
constexpr double for_layers = 0.7;
constexpr double for_images = 0.15;

constexpr std::size_t max_percentiles = 7;
constexpr double bytes_in_float = 16.0 / 3;

std::string base64(const void* bytes, std::size_t size) {
  namespace iterators = boost::archive::iterators;
  using Digits = iterators::base64_from_binary<iterators::transform_width<const unsigned char*, 6, 8>>;
  const auto* const begin = static_cast<const unsigned char*>(bytes);
  return std::string(Digits{begin}, Digits{begin + size}).append((3 - size % 3) % 3, '=');
}

std::string packed(const std::vector<float>& values) { return base64(values.data(), values.size() * sizeof(float)); }

Json curves(const ReportReader& report, double bytes) {
  const auto count = static_cast<double>(std::ranges::count_if(report.columns(), is_metric));
  const auto buckets = 2 * static_cast<std::size_t>(std::clamp(bytes / (count * 10 * bytes_in_float), 4.0, 400.0));
  Json all = Json::array();
  for (const ReportColumn& column : report.columns()) {
    if (!is_metric(column)) continue;
    Thinned curve{buckets};
    for_each_row(report, column, [&](std::size_t row, std::span<const double> cells) {
      if (!ReportReader::absent(cells[0])) curve.add(static_cast<double>(column.iterations[row]), cells[0]);
    });
    const std::vector<Thinned::Point> points = curve.points();
    std::vector<float> x;
    std::vector<float> y;
    for (const Thinned::Point& point : points) {
      x.push_back(static_cast<float>(point.x));
      y.push_back(static_cast<float>(point.y));
    }
    if (!points.empty()) all.push_back({{"key", column.key}, {"x", packed(x)}, {"y", packed(y)}});
  }
  return all;
}

/// The least and the greatest value of each cell over each of some equal buckets of rows, as [cell][bucket].
struct Envelope {
  Envelope(const ReportReader& report, const ReportColumn& column, std::size_t buckets) {
    const auto width = static_cast<std::size_t>(column.shape.elements());
    std::vector<double> least(width * buckets, NAN);
    std::vector<double> greatest = least;
    for_each_row(report, column, [&](std::size_t row, std::span<const double> cells) {
      const std::size_t start = row * buckets / column.iterations.size() * width;
      for (std::size_t cell = 0; cell < width; ++cell) {
        double& small = least[start + cell];
        double& large = greatest[start + cell];
        small = cells[cell] < small || std::isnan(small) ? cells[cell] : small;
        large = cells[cell] > large || std::isnan(large) ? cells[cell] : large;
      }
    });
    for (std::size_t index = 0; index < least.size(); ++index) {
      const std::size_t from = index % buckets * width + index / buckets;
      low.push_back(static_cast<float>(least[from]));
      high.push_back(static_cast<float>(greatest[from]));
    }
  }

  std::vector<float> low, high;
};

/// The data, outputs, gradients or updates of one table of statistics.
class Group {
 public:
  Group(const ReportReader& report, const ColumnInfo& member, const Axis& labels, std::size_t buckets)
      : report_{report}, member_{member}, labels_{labels}, buckets_{buckets} {}

  [[nodiscard]] Json data() const {
    Json group = Json::object();
    if (const auto least = envelope("min")) group["min"] = packed(least->low);
    for (const char* name : {"max", "l2", "zeros", "size"}) {
      if (const auto found = envelope(name)) group[name] = packed(found->high);
    }
    std::vector<float> broken(labels_.labels.size() * buckets_);
    for (const char* name : {"nans", "posinfs", "neginfs"}) {
      const auto counts = envelope(name);
      for (std::size_t cell = 0; counts && cell < broken.size(); ++cell)
        broken[cell] += counts->high[cell] > 0 ? counts->high[cell] : 0;
    }
    if (std::ranges::any_of(broken, [](float count) { return count > 0; })) group["broken"] = packed(broken);
    add_fan(group);
    return group;
  }

 private:
  [[nodiscard]] const ReportColumn* find(const char* name, std::size_t rank) const {
    const ReportColumn* const column = report_.find(member_.sibling(name));
    return column != nullptr && !column->constant && column->axes.size() == rank && *column->axes[0] == labels_
               ? column
               : nullptr;
  }

  [[nodiscard]] std::optional<Envelope> envelope(const char* name) const {
    const ReportColumn* const column = find(name, 1);
    return column != nullptr ? std::optional{Envelope{report_, *column, buckets_}} : std::nullopt;
  }

  /// Lower percentiles keep their least value and upper ones their greatest; one in the middle keeps both.
  void add_fan(Json& group) const {
    const ReportColumn* const column = find("percentiles", 2);
    if (column == nullptr || column->axes[1]->coordinates.empty()) return;
    const std::vector<double>& all = column->axes[1]->coordinates;
    std::vector<std::size_t> order(all.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t index) { return all[index]; });
    const Envelope cells{report_, *column, buckets_};

    const std::size_t count = std::min(all.size(), max_percentiles);
    for (std::size_t rank = 0; rank < count; ++rank) {
      const std::size_t index = order[count == 1 ? 0 : (2 * rank * (all.size() - 1) + count - 1) / (2 * (count - 1))];
      const auto slice = [&](const std::vector<float>& values) {
        std::vector<float> taken;
        for (std::size_t label = 0; label < labels_.labels.size(); ++label) {
          std::copy_n(&values[(label * all.size() + index) * buckets_], buckets_, std::back_inserter(taken));
        }
        return Json{{"percentile", all[index]}, {"values", packed(taken)}};
      };
      if (2 * rank + 1 <= count) group["lower"].push_back(slice(cells.low));
      if (2 * rank + 1 >= count) group["upper"].push_back(slice(cells.high));
    }
  }

  const ReportReader& report_;
  /// Any column of the group.
  ColumnInfo member_;
  const Axis& labels_;
  std::size_t buckets_;
};

Json layers(const ReportReader& report, double bytes) {
  constexpr double floats_in_bucket = max_percentiles + 6;
  // By source, a column of each of its groups.
  std::map<std::string, std::map<TensorGroup, const ReportColumn*>> tables;
  double rows = 0;
  for (const ReportColumn& column : report.columns()) {
    const ColumnInfo info = column.info();
    if (info.group() && !column.constant && tables[std::string{info.source()}].emplace(*info.group(), &column).second)
      rows += static_cast<double>(column.shape[0]);
  }
  Json all = Json::array();
  for (const auto& [name, groups] : tables) {
    const Axis& labels = *groups.begin()->second->axes[0];
    const std::span<const std::int64_t> iterations = groups.begin()->second->iterations;
    const auto affordable =
        static_cast<std::size_t>(std::clamp(bytes / (rows * floats_in_bucket * bytes_in_float), 2.0, 240.0));
    const std::size_t buckets = std::min(affordable, iterations.size());
    Json table{{"name", name}, {"parameters", labels.labels}};
    for (std::size_t index = 1; index <= buckets; ++index)
      table["x"].push_back(iterations[(index * iterations.size() - 1) / buckets]);
    if (report.find(name + "/size") != nullptr) table["sizes"] = report.read(name + "/size", 0, 1);
    for (const auto& [group, column] : groups)
      table["groups"][std::string{name_of(group)}] = Group{report, column->info(), labels, buckets}.data();
    all.push_back(std::move(table));
  }
  return all;
}

/// The last image under each key, and as many evenly spread earlier ones as there is room for.
Json images(const ReportReader& report, double bytes) {
  constexpr double max_frames = 40;
  const auto as_value = [](const ReportColumn& column, auto read) {
    return Value::derive({}, column.shape, column.dtype,
                         [read](auto, auto pixels) { std::ranges::copy(read(), pixels.begin()); });
  };
  std::vector<const ReportColumn*> columns;
  for (const ReportColumn& column : report.columns()) {
    if (column.axes.empty() && is_image(as_value(column, [] { return std::vector<double>{}; })))
      columns.push_back(&column);
  }
  Json all = Json::array();
  for (const ReportColumn* column : columns) {
    const auto frame = [&](std::size_t row) {
      const std::string png = to_png(as_value(*column, [&] { return report.read(column->key, row, row + 1); }));
      return Json{{"iteration", column->iterations[row]}, {"png", base64(png.data(), png.size())}};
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

}  // namespace

Json run_data(const ReportReader& report, const std::string& name, double bytes) {
  Json run{{"name", name}, {"attributes", Json::array()}};
  for (const auto& [key, value] : facts_of(report)) run["attributes"].push_back(Json::array({key, value}));
  for (const std::string_view key : {elapsed_time_key, epoch_key}) {
    const ReportColumn* const column = report.find(key);
    if (column == nullptr) continue;
    run["iteration"] = column->iterations.back();
    run[column->key] = report.read(key, column->iterations.size() - 1, column->iterations.size()).at(0);
  }
  run["findings"] = Json::array();
  for (const Finding& finding : report.findings()) {
    run["findings"].push_back({{"rule", finding.rule},
                               {"tensor", finding.tensor},
                               {"iteration", finding.iteration},
                               {"evidence", finding.evidence},
                               {"advice", finding.advice}});
  }
  run["curves"] = curves(report, bytes * for_curves);
  run["tables"] = layers(report, bytes * for_layers);
  run["images"] = images(report, bytes * for_images);
  return run;
}

}  // namespace spotter::cli
