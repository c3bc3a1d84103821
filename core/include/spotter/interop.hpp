#pragma once

// <spotter/interop/dlpack.hpp> and <spotter/interop/libtorch.hpp> need those libraries' headers, and are not included.

#include <spotter/interop/buffers.hpp>
