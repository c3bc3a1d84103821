#include "runtime/cuda_module.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>
#include <spotter/runtime/error.hpp>

#include "runtime/backend.hpp"

namespace spotter {
namespace {

// Resolved while the library loads, because the loader may know it by a relative path and programs change folder.
const std::filesystem::path library_folder = [] {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&cuda_module_symbol), &library);
  std::error_code ignored;
  return std::filesystem::absolute(library.dli_fname, ignored).parent_path();
}();

void* load_module() {
  const std::filesystem::path path = library_folder / "libspotter_cuda.so";
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    throw DeviceError{"this build of Spotter has no CUDA module"};
  }
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) throw DeviceError{fmt::format("the CUDA libraries cannot be loaded ({})", dlerror())};
  return module;
}

}  // namespace

void* cuda_module_symbol(const char* name) {
  static void* const module = load_module();
  void* const symbol = dlsym(module, name);
  if (symbol == nullptr) throw DeviceError{fmt::format("the CUDA module is from another build ({})", dlerror())};
  return symbol;
}

GpuBackend& gpu() { return cuda_backend<GpuBackend>("spotter_cuda_runtime"); }

}  // namespace spotter
