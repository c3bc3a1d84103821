#pragma once

#include <cstdint>
#include <spotter/runtime/dtype.hpp>

namespace spotter::detail::runtime {

/// Converts contiguous host elements to a dtype that has a C++ type. Throws ArgumentError if that is an integer type
/// which cannot hold one of them.
void convert(void* target, DType target_dtype, const void* source, DType source_dtype, std::int64_t count);

}  // namespace spotter::detail::runtime
