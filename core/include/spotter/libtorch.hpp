#pragma once

// LibTorch models, watched in place. Header-only, so that it compiles against the program's own LibTorch.

#include <spotter/interop/libtorch/clipping.hpp>
#include <spotter/interop/libtorch/model.hpp>
#include <spotter/interop/libtorch/tap.hpp>
#include <spotter/interop/libtorch/tensors.hpp>
