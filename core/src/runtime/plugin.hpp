#pragma once

// Plug-ins are shared objects beside this library, loaded on first use. Each module that has GPU code defines one
// function in the CUDA plug-in, which returns that module's back end:
//
//     extern "C" SPOTTER_API Backend* spotter_cuda_nn();

#include <spotter/runtime/api.hpp>

namespace spotter::detail::runtime {

/// The address of `name` in the plug-in `file`, which messages call `title`. Throws DeviceError with the reason if it
/// cannot be loaded.
SPOTTER_API void* plugin_symbol(const char* title, const char* file, const char* name);

/// The back end that the CUDA plug-in's function `name` returns. It lives as long as the process.
template <class Backend>
Backend& cuda_backend(const char* name) {
  static Backend* const backend = reinterpret_cast<Backend* (*)()>(plugin_symbol("CUDA", "libspotter_cuda.so", name))();
  return *backend;
}

/// If set, Device::automatic() calls it before it chooses a GPU, and chooses the CPU if it throws DeviceError.
inline void (*load_for_automatic_gpu)() = nullptr;

}  // namespace spotter::detail::runtime
