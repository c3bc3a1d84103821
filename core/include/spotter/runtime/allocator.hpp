#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <spotter/runtime/stream.hpp>

namespace spotter {

/// Gives `bytes` of memory on the stream's GPU, aligned to 256 bytes, for work queued on that stream from now on. If
/// they do not fit, it returns null or throws. Spotter drops the pointer, on any thread, as soon as the last work on
/// the memory is queued, so the deleter must free in stream order, as `cudaFreeAsync` and PyTorch's allocator do.
using DeviceAllocator = std::function<std::shared_ptr<void>(std::size_t bytes, const Stream& stream)>;

/// From now on the process's scratch memory and Tensors on GPUs come from `allocator`, or from Spotter's own pool again
/// if that is empty. Memory goes back to where it came from. Returns the earlier allocator.
SPOTTER_API DeviceAllocator set_device_allocator(DeviceAllocator allocator);

}  // namespace spotter
