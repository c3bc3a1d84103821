#include "runtime/cuda/calls.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <atomic>
#include <spotter/runtime/error.hpp>

namespace spotter::detail::runtime {
namespace {

std::atomic<bool> started = false;
bool forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = started; });

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  const std::string message = fmt::format("CUDA failed while {}: {}.", action, cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemoryError{message};
  throw DeviceError{message};
}

void expect_not_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "asking whether a stream is being captured");
  if (status != cudaStreamCaptureStatusNone) {
    throw ArgumentError{
        "The stream is being captured in a CUDA graph, and of Spotter's calls only StatisticsPlan::run() can be."};
  }
}

StreamId id_of(cudaStream_t stream) {
  expect_not_capturing(stream);
  StreamId id = 0;
  check(cudaStreamGetId(stream, &id), "identifying a stream");
  return id;
}

bool is_forked_child() { return forked; }

void expect_not_forked() {
  if (forked) throw DeviceError{"CUDA does not work in a process that was forked after it had started"};
}

DeviceScope::DeviceScope(int index) : current_{index} {
  expect_not_forked();
  started.store(true, std::memory_order_relaxed);
  check(cudaGetDevice(&previous_), "asking for the current device");
  if (previous_ != current_) check(cudaSetDevice(current_), "choosing a device");
}

DeviceScope::~DeviceScope() {
  if (previous_ != current_) cudaSetDevice(previous_);
}

}  // namespace spotter::detail::runtime
