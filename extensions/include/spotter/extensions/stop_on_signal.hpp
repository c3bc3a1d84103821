#pragma once

#include <spotter/training/extension.hpp>

namespace spotter {

/// Makes SIGINT and SIGTERM end the run in order: the step finishes, each Snapshot saves, the reporters commit, and
/// the loop returns. A second signal ends the process at once. The program's own handlers are back after the run.
class SPOTTER_API StopOnSignal final : public Extension {
 public:
  /// The signal that arrived during the run, or 0.
  [[nodiscard]] int received() const { return received_; }

  [[nodiscard]] ExtensionOptions defaults() const override;
  void initialize(Context& context) override;
  void run(Context& context) override;
  void finalize(Context& context) override;

 private:
  int received_ = 0;
};

}  // namespace spotter
