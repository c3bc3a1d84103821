#pragma once

// The hash behind Statistic::fingerprint, which docs/statistics.md defines. Reports store it, so it can never change.
//
// The bytes of the whole tensor, in row-major order, form 32-bit words in rows of 256. Each word is multiplied by a key
// of its column and one of its row, and the products are added modulo 2^64. The sum is linear, so any pieces can be
// hashed in any order, even parts of a word, and a row costs only one narrow multiplication for each word.

#include <cstdint>

#include "runtime/layout.hpp"

namespace spotter::detail::statistics {

using namespace runtime;

/// Where an Input's elements are in the row-major order of the whole tensor.
struct Positions {
  /// Its strides may be negative.
  Layout layout{};
  std::int64_t first = 0;

  friend bool operator==(const Positions&, const Positions&) = default;
};

namespace fingerprint {

inline constexpr unsigned columns = 256;

/// Output number `index` of SplitMix64, from a seed of 0. No two indices have the same.
SPOTTER_HOST_DEVICE constexpr std::uint64_t mix(std::uint64_t index) {
  std::uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

// Keys are odd, so that no change of one word can vanish from the sum.
SPOTTER_HOST_DEVICE constexpr std::uint32_t column_key(std::uint64_t column) {
  return static_cast<std::uint32_t>(mix(column) >> 32) | 1;
}
SPOTTER_HOST_DEVICE constexpr std::uint64_t row_key(std::uint64_t row) { return mix(columns + row) | 1; }

/// What an element adds to the sum, `offset` bytes into the whole tensor. `keys` has each column_key().
template <class Bits>
SPOTTER_HOST_DEVICE std::uint64_t term(Bits bits, std::uint64_t offset, const std::uint32_t* keys) {
  const std::uint64_t word = offset / 4;
  const auto low = static_cast<std::uint32_t>(std::uint64_t{bits} << offset % 4 * 8);
  std::uint64_t sum = std::uint64_t{low} * keys[word % columns];
  if constexpr (sizeof bits == 8) sum += (bits >> 32) * keys[word % columns + 1];
  return sum * row_key(word / columns);
}

/// A record holds the sum in parts so short that blocks and ranks can add theirs as doubles, exactly.
inline constexpr int parts = 3;
inline constexpr int part_bits = 22;

SPOTTER_HOST_DEVICE inline std::uint32_t part_of(std::uint64_t sum, int part) {
  return static_cast<std::uint32_t>(sum >> part * part_bits) % (1U << part_bits);
}

inline void store(std::uint64_t sum, double* target) {
  for (int part = 0; part < parts; ++part) target[part] = part_of(sum, part);
}

/// The fingerprint of a tensor with `size` elements.
inline double finish(const double* stored, double size) {
  auto sum = static_cast<std::uint64_t>(size);
  for (int part = 0; part < parts; ++part) sum += static_cast<std::uint64_t>(stored[part]) << part * part_bits;
  return static_cast<double>(mix(sum) >> 11);
}

}  // namespace fingerprint
}  // namespace spotter::detail::statistics
