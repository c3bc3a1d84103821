#pragma once

#include <array>
#include <cmath>
#include <spotter/reporters/report_reader.hpp>
#include <string>
#include <tuple>
#include <vector>

namespace spotter::cli {

/// A bar for the mean over each of some equal buckets of rows; "!" where that is not finite.
class Sparkline {
 public:
  Sparkline(std::size_t rows, std::size_t length) : rows_{rows}, sums_(std::min(rows, length)), counts_(sums_.size()) {}

  void add(std::size_t row, double value) {
    if (ReportReader::absent(value)) return;
    sums_[row * sums_.size() / rows_] += value;
    ++counts_[row * sums_.size() / rows_];
  }

  [[nodiscard]] std::string text() const {
    static constexpr std::array<std::string_view, 8> bars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    // In float, so that the rounding of sums does not make a constant look as if it moved.
    const auto mean = [&](std::size_t index) { return double{static_cast<float>(sums_[index] / counts_[index])}; };
    double low = INFINITY;
    double high = -low;
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      if (std::isfinite(mean(index)))
        std::tie(low, high) = std::pair{std::min(low, mean(index)), std::max(high, mean(index))};
    }
    std::string line;
    for (std::size_t index = 0; index < sums_.size(); ++index) {
      const double height = high > low ? (mean(index) - low) / (high - low) * (bars.size() - 1) : 0;
      line += counts_[index] == 0 ? " " : std::isfinite(mean(index)) ? bars.at(std::lround(height)) : "!";
    }
    return line;
  }

 private:
  std::size_t rows_;
  std::vector<double> sums_, counts_;
};

}  // namespace spotter::cli
