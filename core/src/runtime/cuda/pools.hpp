#pragma once

// Device and pinned memory that is kept for reuse, because CUDA's own allocation calls wait for the GPU.

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>

#include "runtime/backend.hpp"

namespace spotter::detail::runtime {

/// Memory that goes back to the pool of its stream, where only later work on that stream can get it again.
std::shared_ptr<void> allocate_on_device(std::size_t bytes, const Stream& stream);

/// Gives the memory that no tensor holds back to CUDA. Blocks.
void free_unused_blocks(int device);

/// For a stream that is about to be destroyed: lets every other have its blocks once its work is done. Does not block.
void retire_blocks_of(int device, cudaStream_t stream) noexcept;

/// Copies through pinned memory. Waits only while more than 64 MB of earlier uploads are unfinished.
void upload_staged(void* target, const void* source, std::size_t bytes, const Stream& stream);

std::unique_ptr<Download> download_staged(const void* source, std::size_t bytes, const Stream& stream);

}  // namespace spotter::detail::runtime
