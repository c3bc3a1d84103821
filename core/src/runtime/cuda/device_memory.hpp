#pragma once

// Device memory comes from a stream-ordered pool of CUDA's. On top of that, each stream keeps the blocks that it has
// dropped, so that a step like the last one makes no allocation call.

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <spotter/runtime/stream.hpp>

namespace spotter::detail::runtime {

/// Does not block, unless the device is full. Dropping the memory calls nothing of CUDA's, so it is safe during a
/// capture, and after a borrowed stream has been destroyed.
std::shared_ptr<void> allocate_on_device(std::size_t bytes, const Stream& stream);

/// Gives the memory that no tensor holds back to the driver. Blocks.
void release_device_memory(int device);

/// Returns the blocks of a stream that is about to be destroyed to the pool. Does not block.
void release_stream_memory(int device, cudaStream_t stream) noexcept;

}  // namespace spotter::detail::runtime
