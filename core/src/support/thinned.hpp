#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace spotter::detail::support {

/// A series of any length in bounded memory. Each bucket of it keeps its lowest and its highest point, so that spikes
/// stay visible, and a gap if any of its values was not finite.
class Thinned {
 public:
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();

  struct Point {
    double x = none;
    double y = none;
  };

  struct Bucket {
    double first_x = none, last_x = none;
    Point low{}, high{};
    double gap_x = none;

    void join(const Bucket& next) {
      last_x = next.last_x;
      if (std::isnan(low.y) || next.low.y < low.y) low = next.low;
      if (std::isnan(high.y) || next.high.y > high.y) high = next.high;
      if (std::isnan(gap_x)) gap_x = next.gap_x;
    }
  };

  /// `max_buckets` is even.
  explicit Thinned(std::size_t max_buckets = 512) : max_{max_buckets} {}

  /// By ascending x.
  void add(double x, double y) {
    last_ = {x, std::isfinite(y) ? y : none};
    const Bucket single = std::isfinite(y) ? Bucket{x, x, last_, last_} : Bucket{x, x, {}, {}, x};
    if (count_++ % width_ != 0) return buckets_.back().join(single);
    if (buckets_.size() >= max_) halve();
    buckets_.push_back(single);
  }

  [[nodiscard]] const std::vector<Bucket>& buckets() const { return buckets_; }

  /// By ascending x, up to the last that was added. A y of NaN is a gap.
  [[nodiscard]] std::vector<Point> points() const {
    std::vector<Point> all;
    for (const Bucket& bucket : buckets_) all.insert(all.end(), {bucket.low, bucket.high, {bucket.gap_x}});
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
    for (const Bucket& s : buckets_)
      flat.insert(flat.end(), {s.first_x, s.last_x, s.low.x, s.low.y, s.high.x, s.high.y, s.gap_x});
    fields("stretches", flat);
    fields("width", width_);
    fields("count", count_);
    fields("last_x", last_.x);
    fields("last_y", last_.y);
    buckets_.resize(flat.size() / each);
    for (std::size_t index = 0; index < buckets_.size(); ++index) {
      const double* const s = &flat[index * each];
      buckets_[index] = {s[0], s[1], {s[2], s[3]}, {s[4], s[5]}, s[6]};
    }
  }

 private:
  void halve() {
    for (std::size_t index = 0; index < buckets_.size() / 2; ++index) {
      buckets_[index] = buckets_[2 * index];
      buckets_[index].join(buckets_[2 * index + 1]);
    }
    buckets_.resize(buckets_.size() / 2);
    width_ *= 2;
  }

  std::size_t max_;
  std::vector<Bucket> buckets_;
  /// Values in a full bucket, and in all.
  std::int64_t width_ = 1;
  std::int64_t count_ = 0;
  Point last_;
};

}  // namespace spotter::detail::support
