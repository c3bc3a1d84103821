#include "runtime/plugin.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>
#include <spotter/runtime/error.hpp>

#include "runtime/backend.hpp"

namespace spotter::detail::runtime {
namespace {

constexpr char in_this_library = 0;

// Resolved while the library loads, because the loader may know it by a relative path and programs change folder.
const std::filesystem::path library_folder = [] {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&in_this_library), &library);
  std::error_code ignored;
  return std::filesystem::absolute(library.dli_fname, ignored).parent_path();
}();

}  // namespace

void* plugin_symbol(const char* title, const char* file, const char* name) {
  const std::filesystem::path path = library_folder / file;
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    throw DeviceError{fmt::format("this build of Spotter has no {} module", title)};
  }
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) throw DeviceError{fmt::format("the {} libraries cannot be loaded ({})", title, dlerror())};
  void* const symbol = dlsym(module, name);
  if (symbol == nullptr) throw DeviceError{fmt::format("the {} module is from another build ({})", title, dlerror())};
  return symbol;
}

GpuBackend& gpu() { return cuda_backend<GpuBackend>("spotter_cuda_runtime"); }

}  // namespace spotter::detail::runtime
