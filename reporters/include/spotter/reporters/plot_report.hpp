#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <spotter/training/reporter.hpp>
#include <string>
#include <vector>

namespace spotter {

/// How a PlotReport averages and draws its curves.
struct PlotReportOptions {
  /// Each point is the mean over this much training. By default an epoch, or 100 iterations in a run without.
  std::optional<Interval> window{};
  /// Values that are not positive then leave gaps.
  bool log_scale = false;
  /// Above the plot.
  std::string title{};
};

/// Draws a curve for each key against the iteration, as an SVG file. The file is replaced, whole, at most every few
/// seconds and at the end. A resumed run continues the curves.
class SPOTTER_API PlotReport final : public Reporter {
 public:
  /// The keys name single numbers, such as "main/loss". Throws ArgumentError if there are none.
  PlotReport(std::filesystem::path path, const std::vector<std::string>& keys, PlotReportOptions options = {});
  /// Moves it, as `extend` does. The source may then only be destroyed.
  PlotReport(PlotReport&&) noexcept;
  ~PlotReport() override;

  [[nodiscard]] std::string name() const override;
  void open(const RunDescription& run) override;
  void write(const Row& row) override;
  void poll() override;
  void close() override;
  void serialize(const Serializer& fields) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
