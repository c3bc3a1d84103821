#pragma once

#include <memory>
#include <spotter/runtime/device.hpp>

namespace spotter {

/// An ordered queue of work on one device; copies refer to the same queue. The CPU has one stream, whose work is
/// done by the time each call returns, so callers never branch on the device.
class SPOTTER_API Stream {
 public:
  /// The device's default stream (on a GPU, CUDA's legacy default stream). A Device thus serves wherever a Stream
  /// is asked for.
  Stream(Device device = {}) : device_{device} {}

  /// A new non-blocking stream, destroyed with its last copy.
  static Stream create(Device device);

  /// Borrows a `cudaStream_t`, which must outlive every tensor and view that uses it.
  static Stream wrap(Device device, void* native_handle);

  /// Where its work runs.
  [[nodiscard]] const Device& device() const { return device_; }

  /// The `cudaStream_t`; null for a default stream.
  [[nodiscard]] void* native_handle() const { return handle_.get(); }

  /// Blocks until everything queued so far is done.
  void synchronize() const;

  friend bool operator==(const Stream& a, const Stream& b) { return a.device_ == b.device_ && a.handle_ == b.handle_; }

 private:
  Device device_;
  std::shared_ptr<void> handle_;
};

}  // namespace spotter
