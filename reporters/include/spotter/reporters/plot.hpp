#pragma once

#include <filesystem>
#include <spotter/runtime/value.hpp>
#include <string>
#include <vector>

namespace spotter {

/// One set of points for save_plot().
struct Series {
  /// Its entry in the legend.
  std::string name{};
  /// The points' horizontal positions: a tensor of any dtype on any device, or another value.
  Value x{};
  /// Their vertical positions, with as many elements as `x`.
  Value y{};
  /// Join the points in their order, instead of drawing a dot for each.
  bool line = false;
};

/// The text around a plot. It is drawn as given, without markup.
struct PlotOptions {
  /// Above the plot.
  std::string title{};
  /// Names the horizontal axis.
  std::string x_label = "x";
  /// Names the vertical axis.
  std::string y_label = "y";
};

/// Draws up to a million points as an SVG file, which is replaced whole. Those that are not finite are left out.
/// Blocks.
SPOTTER_API void save_plot(const std::filesystem::path& path, const std::vector<Series>& series,
                           const PlotOptions& options = {});

}  // namespace spotter
