#include <array>
#include <spotter/runtime/dtype.hpp>

#include "runtime/elements.hpp"

namespace spotter {

using namespace detail::runtime;

std::string_view name_of(DType dtype) {
  static constexpr std::array names{"float32",     "float64", "float16", "bfloat16", "float8_e4m3",
                                    "float8_e5m2", "int8",    "int16",   "int32",    "int64",
                                    "uint8",       "uint16",  "uint32",  "uint64"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::size_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto element) { return sizeof(element); });
}

}  // namespace spotter
