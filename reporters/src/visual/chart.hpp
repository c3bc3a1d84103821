#pragma once

// Line charts as SVG.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/thinned.hpp"

namespace spotter::detail::reporters::svg {

using namespace support;

/// By ascending x. A y of NaN is a gap.
using Points = std::vector<Thinned::Point>;

struct Line {
  Points points;
  /// Chooses the colour, and past seven the dashes.
  std::size_t style = 0;
  /// For the legend, which leaves out lines without one.
  std::string name{};
  bool faint = false;
  /// A dot for each point, in any order, instead of a line.
  bool dots = false;
};

/// The area between two curves with the same x.
struct Band {
  Points low, high;
  std::size_t style = 0;
};

struct Box {
  double x, y, width, height;
};

struct Chart {
  std::string title{};
  bool log_scale = false;
  std::vector<Band> bands{};
  std::vector<Line> lines{};
  /// Absent for the iteration.
  std::optional<std::string> x_label{};
  std::string y_label{};

  /// The height that the legend takes from the top of a box.
  [[nodiscard]] double legend_height(double width) const;

  [[nodiscard]] std::string draw(const Box& box) const;
};

/// Any bytes, as text that starts, centres or ends at the point.
std::string text(double x, double y, std::string_view content, std::string_view anchor = "start",
                 std::string_view attributes = "");

std::string document(double width, double height, std::string_view body);

}  // namespace spotter::detail::reporters::svg
