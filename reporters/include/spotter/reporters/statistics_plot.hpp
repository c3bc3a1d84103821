#pragma once

#include <filesystem>
#include <memory>
#include <spotter/training/reporter.hpp>
#include <string>
#include <vector>

namespace spotter {

/// Which parameters a StatisticsPlot draws.
struct StatisticsPlotOptions {
  /// The name of the ParameterStatistics whose percentiles to draw.
  std::string table = "parameters";
  /// Shell patterns for the parameters to draw. The first 32 that match are drawn, and the picture says if there are
  /// more.
  std::vector<std::string> include = {"*"};
};

/// Draws, for each parameter, how the percentiles and extrema of its data, gradient and update change over the run. It
/// writes an SVG file as PlotReport does.
class SPOTTER_API StatisticsPlot final : public Reporter {
 public:
  /// `path` is the SVG file, which is replaced if it exists.
  explicit StatisticsPlot(std::filesystem::path path, StatisticsPlotOptions options = {});
  /// Moves it, as `extend` does. The source may then only be destroyed.
  StatisticsPlot(StatisticsPlot&&) noexcept;
  ~StatisticsPlot() override;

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
