#pragma once

// Selection in two passes, for any number of ranks, in bounded memory on any data. The first counts the values by a
// digit of up to 16 bits, and the second keeps those whose digit holds a wanted rank.

#include "statistics/cpu/reader.hpp"

namespace spotter::detail::statistics::cpu {

/// Digits that spread out the values of a sample, fine enough for this many ranks.
template <class T>
LogDigits<T> choose_digits(Reader<T>& reader, std::size_t ranks);

/// The first pass's work on a tile of finite values.
template <class T>
void count_digits(const Reader<T>& reader, const LogDigits<T>& digits, const Tile<T>& tile);

/// After a pass with count_digits(), finds the wanted ranks, which lie in `range`. Sorts `wanted`.
template <class T>
void select_by_digits(Reader<T>& reader, const LogDigits<T>& digits, Range range, std::span<Wanted<T>> wanted);

}  // namespace spotter::detail::statistics::cpu
