#pragma once

#include <deque>
#include <filesystem>
#include <spotter/training/extension.hpp>
#include <spotter/training/reporter.hpp>
#include <vector>

namespace spotter {

/// How much a FlightRecorder keeps and writes.
struct FlightRecorderOptions {
  /// How many of the latest steps to keep.
  std::int64_t steps = 100;
  /// The most files that findings cause in one run. An error always causes one.
  std::int64_t most_files = 10;
};

/// Keeps the latest steps in memory, with the values that ExtensionOptions::record holds back from the reporters. After
/// a finding or an error it writes them as a report of their own, FOLDER/flight_iter_N.h5, which blocks. A resumed run
/// starts with none.
class SPOTTER_API FlightRecorder final : public Extension {
 public:
  /// Throws ArgumentError if `steps` is below 1.
  explicit FlightRecorder(std::filesystem::path folder, FlightRecorderOptions options = {});

  [[nodiscard]] ExtensionOptions defaults() const override;
  void initialize(Context& context) override;
  void run(Context& context) override;
  void on_finding(Context& context, const Finding& finding) override;
  void on_stop(Context& context) override;
  void on_error(Context& context, std::exception_ptr error) override;

 private:
  void keep(const Context& context);
  void write(const Context& context);

  std::filesystem::path folder_;
  FlightRecorderOptions options_;
  std::deque<Row> rows_;
  /// Since the last file.
  std::vector<Finding> findings_;
  std::int64_t files_ = 0;
};

}  // namespace spotter
