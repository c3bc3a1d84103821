#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace spotter {

/// A series of any length in bounded memory. Each stretch of it keeps its lowest and its highest point, so that spikes
/// stay visible, and a gap if any of its values was not finite.
class Thinned {
 public:
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();

  struct Point {
    double x = none;
    double y = none;
  };

  struct Stretch {
    double first_x = none, last_x = none;
    Point low{}, high{};
    double gap_x = none;

    void join(const Stretch& next) {
      last_x = next.last_x;
      if (std::isnan(low.y) || next.low.y < low.y) low = next.low;
      if (std::isnan(high.y) || next.high.y > high.y) high = next.high;
      if (std::isnan(gap_x)) gap_x = next.gap_x;
    }
  };

  /// `most_stretches` is even.
  explicit Thinned(std::size_t most_stretches = 512) : most_{most_stretches} {}

  /// By ascending x.
  void add(double x, double y) {
    last_ = {x, std::isfinite(y) ? y : none};
    const Stretch single = std::isfinite(y) ? Stretch{x, x, last_, last_} : Stretch{x, x, {}, {}, x};
    if (count_++ % width_ != 0) return stretches_.back().join(single);
    if (stretches_.size() >= most_) halve();
    stretches_.push_back(single);
  }

  [[nodiscard]] const std::vector<Stretch>& stretches() const { return stretches_; }

  /// By ascending x, up to the last that was added. A y of NaN is a gap.
  [[nodiscard]] std::vector<Point> points() const {
    std::vector<Point> all;
    for (const Stretch& stretch : stretches_) all.insert(all.end(), {stretch.low, stretch.high, {stretch.gap_x}});
    all.push_back(last_);
    std::erase_if(all, [](const Point& point) { return std::isnan(point.x); });
    std::ranges::sort(all, {}, &Point::x);
    all.erase(std::unique(all.begin(), all.end(), [](const Point& a, const Point& b) { return a.x == b.x; }),
              all.end());
    return all;
  }

  template <class Serializer>
  void serialize(const Serializer& fields) {
    constexpr std::size_t each = 7;
    std::vector<double> flat;
    for (const Stretch& s : stretches_)
      flat.insert(flat.end(), {s.first_x, s.last_x, s.low.x, s.low.y, s.high.x, s.high.y, s.gap_x});
    fields("stretches", flat);
    fields("width", width_);
    fields("count", count_);
    fields("last_x", last_.x);
    fields("last_y", last_.y);
    stretches_.resize(flat.size() / each);
    for (std::size_t index = 0; index < stretches_.size(); ++index) {
      const double* const s = &flat[index * each];
      stretches_[index] = {s[0], s[1], {s[2], s[3]}, {s[4], s[5]}, s[6]};
    }
  }

 private:
  void halve() {
    for (std::size_t index = 0; index < stretches_.size() / 2; ++index) {
      stretches_[index] = stretches_[2 * index];
      stretches_[index].join(stretches_[2 * index + 1]);
    }
    stretches_.resize(stretches_.size() / 2);
    width_ *= 2;
  }

  std::size_t most_;
  std::vector<Stretch> stretches_;
  /// Values in a full stretch, and in all.
  std::int64_t width_ = 1;
  std::int64_t count_ = 0;
  Point last_;
};

}  // namespace spotter
