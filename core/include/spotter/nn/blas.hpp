#pragma once

#include <spotter/runtime/api.hpp>

namespace spotter::detail::nn {

/// Makes Device::automatic() choose the CPU where cuBLAS cannot be loaded.
SPOTTER_API bool require_cublas() noexcept;

}  // namespace spotter::detail::nn
