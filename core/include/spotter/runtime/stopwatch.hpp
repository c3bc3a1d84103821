#pragma once

#include <chrono>
#include <memory>
#include <spotter/runtime/value.hpp>

namespace spotter {

/// Times the work on a stream. A clock on the host would time only the queueing of a GPU's work; this uses its events.
class SPOTTER_API Stopwatch {
 public:
  /// Starts when the work queued so far is done. Does not block.
  explicit Stopwatch(Stream stream);

  /// From the start until the work queued by now is done. Does not block.
  [[nodiscard]] Value seconds() const;

 private:
  Stream stream_;
  std::chrono::steady_clock::time_point host_start_ = std::chrono::steady_clock::now();
  std::shared_ptr<void> device_start_;
};

}  // namespace spotter
