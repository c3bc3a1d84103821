#include <fmt/ranges.h>
#include <spotter/runtime/text.hpp>

#include <array>
#include <spotter/reporters/statistics_plot.hpp>
#include <spotter/training/column.hpp>

#include "output.hpp"
#include "saved_map.hpp"
#include "visual/chart.hpp"
#include "visual/picture_file.hpp"

namespace spotter {

using namespace detail::reporters;

namespace {

constexpr std::size_t max_parameters = 32;
constexpr std::size_t max_percentiles = 9;
constexpr std::size_t buckets = 128;
/// The columns of the picture.
constexpr std::array groups = {TensorGroup::data, TensorGroup::grad, TensorGroup::update};

/// One group of one parameter.
struct Fan {
  void serialize(const Serializer& fields) {
    fields("row", row);
    fields("column", column);
    fields("title", title);
    fields("percentiles", percentiles);
    Thinned unused;
    if (fields.loading()) curves.assign(percentiles.size() + 2, Thinned{buckets});
    for (std::size_t index = 0; fields.saving() ? index < curves.size() : fields.contains(std::to_string(index));
         ++index) {
      (index < curves.size() ? curves[index] : unused).serialize(fields.child(std::to_string(index)));
    }
  }

  /// Each band reaches as far out as its percentiles did within a bucket.
  [[nodiscard]] svg::Chart chart() const {
    const auto style = static_cast<std::size_t>(column);
    svg::Chart chart{.title = title,
                     .lines = {{curves.front().points(), style, {}, true}, {curves.back().points(), style, {}, true}}};
    std::size_t low = 1;
    for (std::size_t high = curves.size() - 2; low < high; ++low, --high) {
      svg::Band& band = chart.bands.emplace_back(svg::Band{{}, {}, style});
      for (const auto& bucket : curves[low].buckets())
        band.low.push_back({(bucket.first_x + bucket.last_x) / 2, bucket.low.y});
      for (const auto& bucket : curves[high].buckets())
        band.high.push_back({(bucket.first_x + bucket.last_x) / 2, bucket.high.y});
    }
    if (percentiles.size() % 2 == 1) chart.lines.push_back({curves[low].points(), style});
    return chart;
  }

  std::int64_t row = 0;
  std::int64_t column = 0;
  std::string title;
  /// Ascending.
  std::vector<double> percentiles;
  /// The minimum, each percentile, and the maximum.
  std::vector<Thinned> curves;
};

/// At most `max_percentiles`, evenly spread and ascending.
std::vector<double> choose_percentiles(std::vector<double> all) {
  std::ranges::sort(all);
  if (all.size() <= max_percentiles) return all;
  std::vector<double> chosen;
  chosen.reserve(max_percentiles);
  for (std::size_t index = 0; index < max_percentiles; ++index)
    chosen.push_back(all[(2 * index * (all.size() - 1) + max_percentiles - 1) / (2 * (max_percentiles - 1))]);
  return chosen;
}

}  // namespace

struct StatisticsPlot::Impl {
  /// Null for a parameter that is not drawn.
  Fan* fan_for(const std::string& parameter, std::size_t group, const Axis& percentiles) {
    const auto key_of = [&](std::size_t which) { return fmt::format("{}: {}", parameter, name_of(groups.at(which))); };
    if (const auto known = fans.find(key_of(group)); known != fans.end()) return &known->second;
    if (!matches_any(options.include, parameter)) return nullptr;
    std::int64_t row = rows;
    for (std::size_t other = 0; other < groups.size(); ++other) {
      if (const auto sibling = fans.find(key_of(other)); sibling != fans.end()) row = sibling->second.row;
    }
    has_more |= row == max_parameters;
    if (row == max_parameters) return nullptr;
    rows = std::max(rows, row + 1);
    Fan fan{row, static_cast<std::int64_t>(group), key_of(group), choose_percentiles(percentiles.coordinates), {}};
    fan.curves.assign(fan.percentiles.size() + 2, Thinned{buckets});
    return &fans.emplace(key_of(group), std::move(fan)).first->second;
  }

  void add(const Row& row, std::size_t group) {
    const auto find = [&](Statistic statistic) {
      return row.observation.find(
          fmt::format("{}/{}/{}", options.table, name_of(groups.at(group)), name_of(statistic)));
    };
    const Observation::Entry* const entry = find(Statistic::percentiles);
    if (entry == nullptr || entry->value.axes().size() != 2) return;
    const std::vector<std::string>& names = entry->value.axes()[0]->labels;
    const Axis& reported = *entry->value.axes()[1];
    const std::vector<double> cells = entry->value.to_host();
    const auto extrema = [&](Statistic end) {
      std::vector<double> values = find(end) != nullptr ? find(end)->value.to_host() : std::vector<double>{};
      values.resize(names.size(), Thinned::none);
      return values;
    };
    const std::vector<double> least = extrema(Statistic::min);
    const std::vector<double> greatest = extrema(Statistic::max);

    const auto x = static_cast<double>(row.progress.iteration);
    for (std::size_t parameter = 0; parameter < names.size(); ++parameter) {
      Fan* const fan = fan_for(names[parameter], group, reported);
      if (fan == nullptr) continue;
      fan->curves.front().add(x, least[parameter]);
      fan->curves.back().add(x, greatest[parameter]);
      for (std::size_t index = 0; index < fan->percentiles.size(); ++index) {
        const std::size_t count = reported.coordinates.size();
        const std::size_t place =
            std::ranges::find(reported.coordinates, fan->percentiles[index]) - reported.coordinates.begin();
        fan->curves[index + 1].add(x, place < count ? cells[parameter * count + place] : Thinned::none);
      }
    }
    file.mark_outdated();
  }

  [[nodiscard]] std::string draw() const {
    constexpr double width = 480;
    constexpr double height = 220;
    constexpr double heading = 30;
    std::string body = svg::text(12, 20,
                                 fans.empty() ? fmt::format("Nothing has reported percentiles under {}.", options.table)
                                              : fmt::format("Percentiles {}, with the minimum and maximum.{}",
                                                            fmt::join(fans.begin()->second.percentiles, ", "),
                                                            has_more ? " More parameters match than are drawn." : ""));
    std::int64_t columns = 2;
    for (const auto& [key, fan] : fans) {
      columns = std::max(columns, fan.column + 1);
      body += fan.chart().draw(
          {static_cast<double>(fan.column) * width, heading + static_cast<double>(fan.row) * height, width, height});
    }
    return svg::document(static_cast<double>(columns) * width, heading + static_cast<double>(rows) * height, body);
  }

  std::filesystem::path path;
  StatisticsPlotOptions options;
  std::map<std::string, Fan> fans{};
  std::int64_t rows = 0;
  bool has_more = false;
  PictureFile file{path, [this] { return draw(); }};
};

StatisticsPlot::StatisticsPlot(std::filesystem::path path, StatisticsPlotOptions options)
    : impl_{new Impl{std::move(path), std::move(options)}} {}
StatisticsPlot::StatisticsPlot(StatisticsPlot&&) noexcept = default;
StatisticsPlot::~StatisticsPlot() = default;

std::string StatisticsPlot::name() const { return state_name("StatisticsPlot", impl_->path); }

void StatisticsPlot::open(const RunDescription& /*run*/) { impl_->file.open(); }

void StatisticsPlot::write(const Row& row) {
  for (std::size_t group = 0; group < groups.size(); ++group) impl_->add(row, group);
}

void StatisticsPlot::poll() { impl_->file.poll(); }
void StatisticsPlot::close() { impl_->file.redraw(); }

void StatisticsPlot::serialize(const Serializer& fields) {
  fields("rows", impl_->rows);
  fields("has_more", impl_->has_more);
  serialize_map(fields.child("fans"), impl_->fans);
}

}  // namespace spotter
