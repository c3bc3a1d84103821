#pragma once

// The CUDA module is a shared object beside this library, loaded on first use. Each Spotter module that has GPU code
// defines one function in it, which returns that module's back end:
//
//     extern "C" SPOTTER_API nn::Backend* spotter_cuda_nn();

namespace spotter {

/// Throws DeviceError with the reason if the module cannot be loaded.
void* cuda_module_symbol(const char* name);

/// The back end that the module's function `name` returns. It lives as long as the process.
template <class Backend>
Backend& cuda_backend(const char* name) {
  static Backend* const backend = reinterpret_cast<Backend* (*)()>(cuda_module_symbol(name))();
  return *backend;
}

}  // namespace spotter
