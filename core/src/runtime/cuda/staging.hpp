#pragma once

// Copies between the host and a GPU through pinned memory, which is kept for reuse because pinning waits for the GPU.

#include <cstddef>
#include <memory>

#include "runtime/backend.hpp"

namespace spotter::detail::runtime {

/// Waits only while more than 64 MB of earlier uploads are unfinished.
void upload_staged(void* target, const void* source, std::size_t bytes, const Stream& stream);

std::unique_ptr<Download> download_staged(const void* source, std::size_t bytes, const Stream& stream);

}  // namespace spotter::detail::runtime
