#pragma once

#include <iosfwd>
#include <memory>
#include <optional>
#include <spotter/training/reporter.hpp>

namespace spotter {

/// How a ProgressBar looks, and where it is drawn.
struct ProgressOptions {
  /// By default the run's planned length. With neither, only the position and the speed are shown.
  std::optional<Interval> length{};
  /// Seconds between updates. By default 0.1 on a terminal, and 30 elsewhere.
  std::optional<double> refresh_seconds{};
  /// In characters. It shrinks to fit a narrow terminal.
  int bar_length = 30;
  /// By default standard output. It must outlive the run, and is written from the reporters' thread.
  std::ostream* out = nullptr;
};

/// Shows how far the run has come, its speed and the time left. On a terminal it is one line, which stays below
/// PrintReport's table and is gone at the end; anywhere else, each update is a plain line.
class SPOTTER_API ProgressBar final : public Reporter {
 public:
  /// Nothing is drawn before the run starts.
  explicit ProgressBar(ProgressOptions options = {});
  /// Moves it, as `extend` does. The source may then only be destroyed.
  ProgressBar(ProgressBar&&) noexcept;
  ~ProgressBar() override;

  void open(const RunDescription& run) override;
  void write(const Row& row) override;
  void poll() override;
  void close() override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
