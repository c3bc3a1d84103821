#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <spotter/training/reporter.hpp>
#include <string>
#include <vector>

namespace spotter {

/// What a TensorBoardReporter writes, and how often.
struct TensorBoardOptions {
  /// Keys to write, or shell patterns for them. A table gives a curve for each of its cells, which can be thousands.
  std::vector<std::string> keys = {"*"};
  /// Set aside the events of another run. Otherwise a folder that has some is refused.
  bool overwrite = false;
  /// Write a table at most once in so many iterations. Numbers and images are always written.
  std::int64_t table_interval = 1;
  /// The labels of a table to write, such as the names of parameters, or shell patterns for them.
  std::vector<std::string> tensors = {"*"};
};

/// Writes TensorBoard event files: numbers and tables as scalars, ParameterStatistics' histograms, and images. A
/// resumed run cuts the earlier events back. It gives a notice if the tables will take more than 100 MB.
class SPOTTER_API TensorBoardReporter final : public Reporter {
 public:
  /// The folder is made when the run starts. Throws ArgumentError for a `table_interval` below 1.
  explicit TensorBoardReporter(std::filesystem::path folder, TensorBoardOptions options = {});
  /// Moves it, as `extend` does. The source may then only be destroyed.
  TensorBoardReporter(TensorBoardReporter&&) noexcept;
  ~TensorBoardReporter() override;

  void check(const RunDescription& run) const override;
  void open(const RunDescription& run) override;
  void write(const Row& row) override;
  void poll() override;
  void commit() override;
  void close() override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
