#pragma once

#include <filesystem>
#include <spotter/runtime/value.hpp>
#include <string>
#include <vector>

namespace spotter {

struct Series {
  std::string name{};
  /// Tensors of any dtype on any device, or other values, with equally many elements.
  Value x{}, y{};
  /// Join the points in their order, instead of drawing a dot for each.
  bool line = false;
};

struct PlotOptions {
  std::string title{};
  std::string x_label = "x";
  std::string y_label = "y";
};

/// Draws up to a million points as an SVG file, which is replaced whole. Those that are not finite are left out.
/// Blocks.
SPOTTER_API void save_plot(const std::filesystem::path& path, const std::vector<Series>& series,
                           const PlotOptions& options = {});

}  // namespace spotter
