#pragma once

// What all code in the CUDA module uses to call the CUDA runtime.

#include <cuda_runtime.h>

#include <cstddef>
#include <spotter/runtime/stream.hpp>
#include <string_view>
#include <utility>

namespace spotter::detail::runtime {

/// Throws DeviceError or OutOfMemoryError for a failed call, which it clears from the thread's error state.
/// `action` completes the sentence "CUDA failed while ...".
void check(cudaError_t status, std::string_view action);

inline cudaStream_t native(const Stream& stream) { return static_cast<cudaStream_t>(stream.native_handle()); }

/// Unlike its handle, a stream's id is never given to another stream.
using StreamId = unsigned long long;

/// Throws ArgumentError if the stream is being captured, since a replay would use memory that others have by then.
void expect_not_capturing(cudaStream_t stream);

/// Throws like expect_not_capturing().
StreamId id_of(cudaStream_t stream);

/// Whether this process was forked after CUDA had started. It then must not call CUDA, or take any lock around it.
bool is_forked_child();

/// Throws DeviceError in such a child.
void expect_not_forked();

/// Makes a device current, and leaves the caller's current device as it was found. Throws in a forked child.
class DeviceScope {
 public:
  explicit DeviceScope(int index);
  explicit DeviceScope(const Stream& stream) : DeviceScope{stream.device().index()} {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int previous_ = 0;
  int current_;
};

struct Grid {
  dim3 blocks;
  dim3 threads;
  std::size_t shared_bytes = 0;
};

/// Queues a kernel; the stream's device must be current. Unlike <<<>>> it returns its own error, and not whichever
/// one the caller's code left behind.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, const Stream& stream, Arguments&&... arguments) {
  const cudaLaunchConfig_t config{grid.blocks, grid.threads, grid.shared_bytes, native(stream), nullptr, 0};
  check(cudaLaunchKernelEx(&config, kernel, std::forward<Arguments>(arguments)...), "launching a kernel");
}

}  // namespace spotter::detail::runtime
