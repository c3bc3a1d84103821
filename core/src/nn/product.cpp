#include "nn/product.hpp"

#include <spotter/nn/blas.hpp>
#include <spotter/runtime/error.hpp>
#include <string>

#include "runtime/plugin.hpp"

namespace spotter::detail::nn {
namespace {

using Multiply = decltype(&spotter_multiply);

Multiply load(const char* title, const char* file) {
  return reinterpret_cast<Multiply>(runtime::plugin_symbol(title, file, "spotter_multiply"));
}

Multiply openblas() {
  static const Multiply loaded = load("OpenBLAS", "libspotter_blas.so");
  return loaded;
}

Multiply cublas() {
  static const Multiply loaded = load("cuBLAS", "libspotter_cublas.so");
  return loaded;
}

}  // namespace

void multiply(const Product& product, const Stream& stream) {
  Multiply function = nullptr;
  try {
    function = stream.device().is_cpu() ? openblas() : cublas();
  } catch (const DeviceError& error) {
    throw DeviceError{"nn cannot multiply matrices on " + stream.device().name() + ": " + error.what() + "."};
  }
  function(product, stream);
}

bool require_cublas() noexcept {
  runtime::load_for_automatic_gpu = [] { cublas(); };
  return true;
}

}  // namespace spotter::detail::nn
