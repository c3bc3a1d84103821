#pragma once

// <spotter/interop/dlpack.hpp>, <spotter/interop/mpi.hpp> and <spotter/libtorch.hpp> need those libraries' headers, and
// are not included.

#include <spotter/interop/buffers.hpp>
#include <spotter/interop/tensor_file.hpp>
