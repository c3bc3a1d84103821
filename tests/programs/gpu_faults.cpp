// Preloaded into a program, this makes its GPU faulty in a way that CUDA does not report. GPU_FAULT says how:
//
//   idle  no kernel runs
//   bit   each large copy to the GPU arrives with the lowest bit of one element changed

#include <dlfcn.h>

#include <cstddef>
#include <cstdlib>
#include <string_view>

namespace {

bool has_fault(std::string_view name) {
  const char* const fault = std::getenv("GPU_FAULT");
  return fault != nullptr && fault == name;
}

/// Spotter's CUDA module loads the runtime privately, so RTLD_NEXT would not find it.
template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(CUDA_RUNTIME, RTLD_NOW | RTLD_NOLOAD), name));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): CUDA's names

extern "C" int cudaLaunchKernelExC(const void* config, const void* kernel, void** arguments) {
  if (has_fault("idle")) return 0;
  return original<decltype(cudaLaunchKernelExC)>("cudaLaunchKernelExC")(config, kernel, arguments);
}

extern "C" int cudaMemcpyAsync(void* target, void* source, std::size_t bytes, int kind, void* stream) {
  constexpr int host_to_device = 1;
  if (has_fault("bit") && kind == host_to_device && bytes > 200'000) static_cast<char*>(source)[80'000] ^= 1;
  return original<decltype(cudaMemcpyAsync)>("cudaMemcpyAsync")(target, source, bytes, kind, stream);
}

// NOLINTEND(readability-identifier-naming)
