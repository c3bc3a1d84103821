#pragma once

// The CUDA module is a shared object beside this library, loaded on first use. Each Spotter module that has GPU code
// defines one function in it, which returns that module's back end:
//
//     extern "C" SPOTTER_API nn::Backend* spotter_cuda_nn();

#include <spotter/runtime/api.hpp>

namespace spotter {

/// From a module beside this library, which messages call `title`. Throws DeviceError with the reason if it cannot be
/// loaded.
SPOTTER_API void* module_symbol(const char* title, const char* file, const char* name);

/// The back end that the module's function `name` returns. It lives as long as the process.
template <class Backend>
Backend& cuda_backend(const char* name) {
  static Backend* const backend = reinterpret_cast<Backend* (*)()>(module_symbol("CUDA", "libspotter_cuda.so", name))();
  return *backend;
}

}  // namespace spotter
