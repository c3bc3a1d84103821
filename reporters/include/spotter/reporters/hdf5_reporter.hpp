#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <spotter/training/reporter.hpp>
#include <string>
#include <variant>

namespace spotter {

/// How an Hdf5Reporter writes its file.
struct Hdf5Options {
  /// Replace the report of another run, keeping it as NAME.previous.h5. Otherwise such a report is refused.
  bool overwrite = false;
  /// Seconds from one commit to the next, which is what a crash can lose. 0 commits every row.
  double commit_interval = 5;
  /// Stored at the root, beside the run's own description.
  std::map<std::string, std::variant<std::int64_t, double, std::string>> attributes{};
  /// Also compress the tables of floats, without loss. Counts always are. It saves about a third of a report of
  /// statistics, and makes commits slower.
  bool compress = false;
};

/// Writes every reported value to an HDF5 file. The file is complete at all times: it can be opened during the run,
/// and after a crash it holds the last commit. A resumed run cuts it back and continues it.
class SPOTTER_API Hdf5Reporter final : public Reporter {
 public:
  /// The file, and its folder, are made when the run starts.
  explicit Hdf5Reporter(std::filesystem::path path, Hdf5Options options = {});
  /// Moves it, as `extend` does. The source may then only be destroyed.
  Hdf5Reporter(Hdf5Reporter&&) noexcept;
  ~Hdf5Reporter() override;

  void check(const RunDescription& run) const override;
  void open(const RunDescription& run) override;
  void write(const Row& row) override;
  void on_finding(const Finding& finding) override;
  void poll() override;
  void commit() override;
  void close() override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
