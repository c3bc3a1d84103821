#pragma once

#include <iosfwd>
#include <memory>
#include <optional>
#include <spotter/training/reporter.hpp>
#include <string>
#include <vector>

namespace spotter {

/// How often a PrintReport prints, and where.
struct PrintOptions {
  /// Each line holds the means over this much training. By default an epoch, or 100 iterations in a run without.
  std::optional<Interval> window{};
  /// By default standard output. It must outlive the run, and is written from the reporters' thread.
  std::ostream* out = nullptr;
};

/// Prints a table with a line for each window, and for a last partial one.
class SPOTTER_API PrintReport final : public Reporter {
 public:
  /// A column for each key. The columns "epoch", "iteration" and "elapsed_time" are added around them, unless `keys`
  /// names one of the three.
  explicit PrintReport(const std::vector<std::string>& keys, PrintOptions options = {});

  /// Moves it, as `extend` does. The source may then only be destroyed.
  PrintReport(PrintReport&&) noexcept;
  ~PrintReport() override;

  void open(const RunDescription& run) override;
  void write(const Row& row) override;
  void close() override;
  void serialize(const Serializer& fields) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
