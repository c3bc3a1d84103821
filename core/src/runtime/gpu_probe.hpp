#pragma once

#include <spotter/runtime/tensor.hpp>
#include <string>

#include "runtime/plugin.hpp"

namespace spotter::detail::runtime {

/// What `spotter selftest` and the benchmark ask of a GPU beyond the public API.
class GpuProbe {
 public:
  virtual ~GpuProbe() = default;

  /// Two lines for a bug report: the card, and the versions of CUDA.
  [[nodiscard]] virtual std::string describe(const Device& device) = 0;

  /// Queues a kernel that only loads the bytes of a Tensor, 16 at a time.
  virtual void read_once(const Tensor& tensor) = 0;
};

inline GpuProbe& gpu_probe() { return cuda_backend<GpuProbe>("spotter_cuda_probe"); }

}  // namespace spotter::detail::runtime
