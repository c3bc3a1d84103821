#include <spotter/reporters/plot.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/files.hpp>

#include "support/text.hpp"
#include "visual/chart.hpp"

namespace spotter {

using namespace detail::reporters;

void save_plot(const std::filesystem::path& path, const std::vector<Series>& series, const PlotOptions& options) {
  constexpr double width = 720;
  std::int64_t room = 1'000'000;
  svg::Chart chart{.title = options.title, .x_label = options.x_label, .y_label = options.y_label};
  for (const Series& one : series) {
    if (one.x.size() != one.y.size()) {
      throw ArgumentError{fmt::format("save_plot: {} has {} values of x and {} of y.", in_quotes(one.name),
                                      one.x.size(), one.y.size())};
    }
    room -= one.x.size();
    if (room < 0) throw ArgumentError{"save_plot: there are over a million points. Plot a sample of them."};
    const std::vector<double> x = one.x.to_host();
    const std::vector<double> y = one.y.to_host();
    svg::Line line{.points = svg::Points(x.size()), .style = chart.lines.size(), .name = one.name, .dots = !one.line};
    for (std::size_t index = 0; index < x.size(); ++index) line.points[index] = {x[index], y[index]};
    chart.lines.push_back(std::move(line));
  }
  const double height = 400 + chart.legend_height(width);
  replace_file(path, svg::document(width, height, chart.draw({0, 0, width, height})));
}

}  // namespace spotter
