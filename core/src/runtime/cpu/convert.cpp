#include "runtime/cpu/convert.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <spotter/runtime/error.hpp>

#include "runtime/cpu/denormals.hpp"
#include "runtime/elements.hpp"

namespace spotter::detail::runtime {
namespace {

/// A long double holds every value of every dtype.
long double exact_element(const void* source, DType dtype, std::int64_t index) {
  return visit_dtype(dtype, [&]<class T>(T) -> long double { return decode(static_cast<const T*>(source)[index]); });
}

template <std::integral To>
void convert_to(To* target, const void* source, DType dtype, std::int64_t count) {
  using Limits = std::numeric_limits<To>;
  for (std::int64_t index = 0; index < count; ++index) {
    const long double value = exact_element(source, dtype, index);
    if (!(value >= Limits::min() && value <= Limits::max() && value == std::trunc(value))) {
      throw ArgumentError{fmt::format("to_host: element {} is {}, which {} cannot hold. Ask for double.", index,
                                      static_cast<double>(value), name_of(dtype_of<To>))};
    }
    target[index] = static_cast<To>(value);
  }
}

template <std::floating_point To>
void convert_to(To* target, const void* source, DType dtype, std::int64_t count) {
  visit_dtype(dtype, [&]<class From>(From) {
    for (std::int64_t index = 0; index < count; ++index) {
      target[index] = static_cast<To>(decode(static_cast<const From*>(source)[index]));
    }
  });
}

}  // namespace

void convert(void* target, DType target_dtype, const void* source, DType source_dtype, std::int64_t count) {
  const KeepDenormals ieee;
  visit_dtype(target_dtype, [&]<class To>(To) {
    if constexpr (Element<To>) convert_to(static_cast<To*>(target), source, source_dtype, count);
  });
}

}  // namespace spotter::detail::runtime
