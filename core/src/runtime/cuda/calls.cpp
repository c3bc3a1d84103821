#include "runtime/cuda/calls.hpp"

#include <fmt/format.h>

#include <spotter/runtime/error.hpp>

namespace spotter::detail::runtime {

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  const std::string message = fmt::format("CUDA failed while {}: {}.", action, cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemoryError{message};
  throw DeviceError{message};
}

DeviceScope::DeviceScope(int index) : current_{index} {
  check(cudaGetDevice(&previous_), "asking for the current device");
  if (previous_ != current_) check(cudaSetDevice(current_), "choosing a device");
}

DeviceScope::~DeviceScope() {
  if (previous_ != current_) cudaSetDevice(previous_);
}

}  // namespace spotter::detail::runtime
