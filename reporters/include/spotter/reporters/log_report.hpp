#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <spotter/training/reporter.hpp>
#include <string>
#include <vector>

namespace spotter {

/// What goes into the lines of a LogReport.
struct LogOptions {
  /// Each line holds the means over this much training. By default an epoch, or 100 iterations in a run without.
  std::optional<Interval> window{};
  /// Keys to write, or shell patterns, which take only single numbers. By default every one of those.
  std::vector<std::string> keys{};
  /// May change a line's values before it is written. It runs on the reporters' thread.
  std::function<void(std::map<std::string, double>& values)> postprocess{};
  /// Replace the log of another run, keeping it as NAME.previous.jsonl. Otherwise such a log is refused.
  bool overwrite = false;
};

/// Appends one line of JSON for each window, and for a last partial one. A resumed run cuts the file back and
/// continues it.
class SPOTTER_API LogReport final : public Reporter {
 public:
  /// The file, and its folder, are made when the run starts.
  explicit LogReport(std::filesystem::path path, LogOptions options = {});
  /// Moves it, as `extend` does. The source may then only be destroyed.
  LogReport(LogReport&&) noexcept;
  ~LogReport() override;

  [[nodiscard]] std::string name() const override;
  void check(const RunDescription& run) const override;
  void open(const RunDescription& run) override;
  void write(const Row& row) override;
  void commit() override;
  void close() override;
  void serialize(const Serializer& fields) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
