#pragma once

#include "statistics/cpu/reader.hpp"

namespace spotter::detail::statistics::cpu {

/// Finds any number of ranks among the `finite` values of a tensor that the reader has swept, in bounded memory on
/// any data. Each pass counts one more digit of the values that share a wanted one's leading digits, until those fit
/// the reader's buffer.
template <class T>
void select_by_radix(Reader<T>& reader, std::int64_t finite, std::span<Wanted<T>> wanted);

}  // namespace spotter::detail::statistics::cpu
