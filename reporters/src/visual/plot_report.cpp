#include <spotter/reporters/plot_report.hpp>
#include <spotter/runtime/error.hpp>

#include "output.hpp"
#include "saved_map.hpp"
#include "visual/chart.hpp"
#include "visual/picture_file.hpp"
#include "window.hpp"

namespace spotter {

using namespace detail::reporters;

struct PlotReport::Impl {
  void add(const std::optional<Window::Line>& line) {
    if (!line) return;
    for (const auto& [key, mean] : line->means) curves[key].add(static_cast<double>(line->progress.iteration), mean);
    file.mark_outdated();
  }

  [[nodiscard]] std::string draw() const {
    constexpr double width = 720;
    svg::Chart chart{options.title, options.log_scale};
    for (const std::string& key : keys) {
      const auto curve = curves.find(full_key(key));
      chart.lines.push_back({curve != curves.end() ? curve->second.points() : svg::Points{}, chart.lines.size(), key});
    }
    const double height = 400 + chart.legend_height(width);
    return svg::document(width, height, chart.draw({0, 0, width, height}));
  }

  std::filesystem::path path;
  std::vector<std::string> keys;
  PlotReportOptions options;
  Window window{options.window, keys};
  std::map<std::string, Thinned> curves{};
  PictureFile file{path, [this] { return draw(); }};
};

PlotReport::PlotReport(std::filesystem::path path, const std::vector<std::string>& keys, PlotReportOptions options)
    : impl_{new Impl{std::move(path), keys, std::move(options)}} {
  if (keys.empty()) throw ArgumentError{"PlotReport: there are no keys to draw. Give one such as \"main/loss\"."};
}

PlotReport::PlotReport(PlotReport&&) noexcept = default;
PlotReport::~PlotReport() = default;

std::string PlotReport::name() const { return state_name("PlotReport", impl_->path); }

void PlotReport::open(const RunDescription& run) {
  impl_->window.open(run);
  impl_->file.open();
}

void PlotReport::write(const Row& row) { impl_->add(impl_->window.add(row)); }

void PlotReport::poll() { impl_->file.poll(); }

void PlotReport::close() {
  impl_->add(impl_->window.finish());
  impl_->file.redraw();
}

void PlotReport::serialize(const Serializer& fields) {
  impl_->window.serialize(fields);
  serialize_map(fields.child("curves"), impl_->curves);
}

}  // namespace spotter
