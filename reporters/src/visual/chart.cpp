#include "visual/chart.hpp"

#include <array>
#include <boost/algorithm/string/replace.hpp>

#include "support/text.hpp"

namespace spotter::detail::reporters::svg {
namespace {

/// Okabe and Ito's colours, which people with any common colour blindness can tell apart, without the faint yellow.
constexpr std::array<std::string_view, 7> colours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                     "#e69f00", "#56b4e9", "#000000"};
constexpr std::array<std::string_view, 3> dashes = {"none", "6 3", "2 3"};

constexpr double left_margin = 64;
constexpr double right_margin = 20;
constexpr double title_height = 26;
constexpr double bottom_margin = 40;
constexpr double legend_line = 18;

std::string_view colour_of(std::size_t style) { return colours[style % colours.size()]; }

std::string stroke_of(const Line& line) {
  return fmt::format(R"(fill="none" stroke="{}" stroke-dasharray="{}" stroke-linejoin="round" {})",
                     colour_of(line.style), dashes[line.style / colours.size() % dashes.size()],
                     line.faint ? R"(stroke-width="0.7" opacity="0.6")" : R"(stroke-width="1.6")");
}

std::string dot(double x, double y, const Line& line) {
  return fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"/>)", x, y, line.dots ? 3 : 2,
                     colour_of(line.style));
}

/// From values to pixels along one direction.
class Scale {
 public:
  Scale(double from_pixel, double to_pixel, bool logarithmic)
      : from_{from_pixel}, to_{to_pixel}, logarithmic_{logarithmic} {}

  [[nodiscard]] bool can_show(double value) const { return std::isfinite(value) && (!logarithmic_ || value > 0); }

  void include(double value) {
    if (!can_show(value)) return;
    low_ = std::min(low_, warped(value));
    high_ = std::max(high_, warped(value));
  }

  /// Call it once everything is included. `margin` is a share of the range.
  void wait_for_write(double margin) {
    if (low_ > high_) low_ = high_ = 0;
    const double largest = std::max(std::abs(low_), std::abs(high_));
    const bool flat = high_ - low_ <= std::max(largest * 1e-12, 1e-300);
    const double extra = !flat ? margin * (high_ - low_) : largest > 1e-290 ? largest / 10 : 1;
    low_ -= extra;
    high_ += extra;
  }

  [[nodiscard]] double operator()(double value) const {
    return from_ + (warped(value) - low_) / (high_ - low_) * (to_ - from_);
  }

  /// Round values, about `spacing` pixels apart and never closer than `finest`, with their labels.
  [[nodiscard]] std::vector<std::pair<double, std::string>> ticks(double spacing, double finest = 0) const {
    const double count = std::max(std::abs(to_ - from_) / spacing, 2.0);
    std::vector<std::pair<double, std::string>> all;
    const auto add = [&](double value, int digits) {
      if (can_show(value) && warped(value) >= low_ && warped(value) <= high_)
        all.emplace_back(value, fmt::format("{:.{}g}", value, digits));
    };
    if (logarithmic_ && high_ - low_ >= 0.8) {
      const auto stride = static_cast<int>(std::ceil((high_ - low_) / count));
      for (auto power = static_cast<int>(std::floor(low_ / stride)) * stride; power <= high_; power += stride) {
        add(std::pow(10, power), 4);
        if (high_ - low_ < count / 2.5)
          std::ranges::for_each(std::array{2, 5}, [&](int factor) { add(factor * std::pow(10, power), 4); });
      }
      return all;
    }
    const double low = logarithmic_ ? std::pow(10, low_) : low_;
    const double high = logarithmic_ ? std::min(std::pow(10, high_), 1e308) : high_;
    const double step = std::max(round_step((high - low) / count), finest);
    const int digits = std::max(7, 2 + static_cast<int>(std::log10(std::max(-low, high) / step)));
    for (int index = 0; index <= 2 * count + 2; ++index) add((std::floor(low / step) + index) * step + 0.0, digits);
    return all;
  }

 private:
  static double round_step(double rough) {
    const double power = std::pow(10, std::floor(std::log10(rough)));
    return power * (rough < 1.5 * power ? 1 : rough < 3.5 * power ? 2 : rough < 7.5 * power ? 5 : 10);
  }

  /// The clamp keeps differences from overflowing.
  [[nodiscard]] double warped(double value) const {
    return logarithmic_ ? std::log10(value) : std::clamp(value, -1e307, 1e307);
  }

  double from_, to_;
  bool logarithmic_;
  double low_ = INFINITY;
  double high_ = -INFINITY;
};

struct Plane {
  Scale x, y;

  [[nodiscard]] std::string at(const Thinned::Point& point) const {
    return fmt::format("{:.1f},{:.1f} ", x(point.x), y(point.y));
  }

  /// Calls `piece(begin, end)` for each bucket without a gap.
  template <class Piece>
  void for_each_piece(const Points& points, Piece piece) const {
    for (std::size_t begin = 0, end = 0; begin < points.size(); begin = ++end) {
      while (end < points.size() && x.can_show(points[end].x) && y.can_show(points[end].y)) ++end;
      if (end > begin) piece(begin, end);
    }
  }

  [[nodiscard]] std::string draw(const Line& line) const {
    std::string drawn;
    for_each_piece(line.points, [&](std::size_t begin, std::size_t end) {
      if (end - begin == 1 || line.dots) {
        for (std::size_t index = begin; index < end; ++index)
          drawn += dot(x(line.points[index].x), y(line.points[index].y), line);
        return;
      }
      drawn += fmt::format(R"(<polyline {} points=")", stroke_of(line));
      for (std::size_t index = begin; index < end; ++index) drawn += at(line.points[index]);
      drawn += "\"/>\n";
    });
    return drawn;
  }

  [[nodiscard]] std::string draw(const Band& band) const {
    std::string drawn;
    for_each_piece(band.low, [&](std::size_t begin, std::size_t end) {
      drawn += fmt::format(R"(<polygon fill="{}" opacity="0.2" points=")", colour_of(band.style));
      for (std::size_t index = begin; index < end; ++index) drawn += at(band.low[index]);
      for (std::size_t index = end; index-- > begin;)
        drawn += y.can_show(band.high[index].y) ? at(band.high[index]) : "";
      drawn += "\"/>\n";
    });
    return drawn;
  }
};

std::string rule(double x1, double y1, double x2, double y2, std::string_view attributes = R"(stroke="#e3e3e3")") {
  return fmt::format("<line x1=\"{:.1f}\" y1=\"{:.1f}\" x2=\"{:.1f}\" y2=\"{:.1f}\" {}/>\n", x1, y1, x2, y2,
                     attributes);
}

/// Calls `place(line, x, row)` for each entry of the legend, and returns the number of rows.
template <class Place>
int lay_out_legend(const std::vector<Line>& lines, double width, Place place) {
  int rows = 0;
  double x = width;
  for (const Line& line : lines) {
    if (line.name.empty()) continue;
    const double own = 44 + 7 * static_cast<double>(printable(line.name).size());
    if (x + own > width) {
      x = left_margin;
      ++rows;
    }
    place(line, x, rows - 1);
    x += own;
  }
  return rows;
}

}  // namespace

std::string text(double x, double y, std::string_view content, std::string_view anchor, std::string_view attributes) {
  std::string escaped = printable(content);
  for (const auto& [sign, entity] : {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}})
    boost::replace_all(escaped, sign, entity);
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\" {}>{}</text>\n", x, y, anchor, attributes,
                     escaped);
}

std::string document(double width, double height, std::string_view body) {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="sans-serif" font-size="12" fill="#333">)"
      "\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{2}</svg>\n",
      width, height, body);
}

double Chart::legend_height(double width) const {
  return legend_line * lay_out_legend(lines, width, [](const Line&, double, int) {});
}

std::string Chart::draw(const Box& box) const {
  const double left = box.x + left_margin;
  const double right = box.x + box.width - right_margin;
  const double top = box.y + title_height + legend_height(box.width);
  const double bottom = box.y + box.height - bottom_margin;
  Plane plane{{left, right, false}, {bottom, top, log_scale}};
  const auto include = [&](const Points& points) {
    for (const Thinned::Point& point : points) {
      plane.x.include(point.x);
      plane.y.include(point.y);
    }
  };
  for (const Line& line : lines) include(line.points);
  for (const Band& band : bands) std::ranges::for_each(std::array{band.low, band.high}, include);
  plane.x.wait_for_write(0.01);
  plane.y.wait_for_write(0.05);

  std::string drawn = text(left, box.y + 18, title, "start", R"(font-weight="bold")");
  for (const auto& [value, label] : plane.x.ticks(90, x_label ? 0 : 1))
    drawn += rule(plane.x(value), top, plane.x(value), bottom) + text(plane.x(value), bottom + 16, label, "middle");
  for (const auto& [value, label] : plane.y.ticks(40))
    drawn += rule(left, plane.y(value), right, plane.y(value)) + text(left - 6, plane.y(value) + 4, label, "end");
  drawn += rule(left, bottom, right, bottom, R"(stroke="#888")") +
           text((left + right) / 2, bottom + 32, x_label.value_or("iteration"), "middle", R"(fill="#666")");
  if (!y_label.empty())
    drawn += text(-(top + bottom) / 2, box.x + 14, y_label, "middle", R"svg(fill="#666" transform="rotate(-90)")svg");
  for (const Band& band : bands) drawn += plane.draw(band);
  for (const Line& line : lines) drawn += plane.draw(line);
  lay_out_legend(lines, box.width, [&](const Line& line, double x, int row) {
    const double y = box.y + title_height + legend_line * row + 6;
    drawn += line.dots ? dot(box.x + x + 16, y, line) : rule(box.x + x, y, box.x + x + 22, y, stroke_of(line));
    drawn += text(box.x + x + 28, y + 4, line.name);
  });
  return drawn;
}

}  // namespace spotter::detail::reporters::svg
