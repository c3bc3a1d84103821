// The kernel that hashes a tile.

#if defined(SPOTTER_FINGERPRINT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_FINGERPRINT_INL
#undef SPOTTER_FINGERPRINT_INL
#else
#define SPOTTER_FINGERPRINT_INL
#endif

#include <algorithm>
#include <span>

#include "statistics/cpu/vectors-inl.hpp"
#include "statistics/fingerprint.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

/// The key of each column, and in the second array that of the next one.
alignas(64) inline constexpr auto column_keys = [] {
  std::array<std::array<std::uint32_t, fingerprint::columns>, 2> keys{};
  for (unsigned column = 0; column < fingerprint::columns; ++column) {
    keys[0][column] = fingerprint::column_key(column);
    keys[1][column] = fingerprint::column_key(column + 1);
  }
  return keys;
}();

template <class Bits>
HWY_INLINE Bits bits_from(const std::uint8_t* bytes) {
  Bits bits = 0;
  std::memcpy(&bits, bytes, sizeof bits);
  return bits;
}

/// The sum of `count` words of one row, each times the key of its column.
HWY_INLINE std::uint64_t hash_row(const std::uint8_t* words, std::size_t column, std::size_t count) {
  std::uint64_t sum = 0;
  std::size_t index = 0;
#if HWY_TARGET != HWY_SCALAR
  const Tag<std::uint32_t> d;
  auto sums = hn::Zero(Tag<std::uint64_t>{});
#pragma GCC unroll 16
  for (; index < count / lanes_of<float> * lanes_of<float>; index += lanes_of<float>) {
    const auto some = hn::BitCast(d, hn::LoadU(Tag<std::uint8_t>{}, words + 4 * index));
    const auto even = hn::MulEven(some, hn::LoadU(d, &column_keys[0][column + index]));
    const auto odd = hn::MulEven(hn::Shuffle2301(some), hn::LoadU(d, &column_keys[1][column + index]));
    sums = hn::Add(sums, hn::Add(even, odd));
  }
  // The sum must wrap. SumOfLanes would add signed numbers on AVX-512.
  std::array<std::uint64_t, lanes_of<std::uint64_t>> lanes{};
  hn::StoreU(sums, Tag<std::uint64_t>{}, lanes.data());
  for (const std::uint64_t lane : lanes) sum += lane;
#endif
  for (; index < count; ++index)
    sum += std::uint64_t{bits_from<std::uint32_t>(words + 4 * index)} * column_keys[0][column + index];
  return sum;
}

/// Hashes bytes that follow each other in the whole tensor, from `offset` on.
inline std::uint64_t hash_bytes(const std::uint8_t* next, std::size_t size, std::uint64_t offset) {
  using fingerprint::columns;
  std::uint64_t sum = 0;
  for (; size > 0 && offset % 4 != 0; --size) sum += fingerprint::term(*next++, offset++, column_keys[0].data());
  while (size >= 4) {
    const std::size_t column = offset / 4 % columns;
    const std::size_t count = std::min(size / 4, columns - column);
    // A whole row has a loop of its own, which is unrolled.
    const std::uint64_t row = count == columns ? hash_row(next, 0, columns) : hash_row(next, column, count);
    sum += row * fingerprint::row_key(offset / 4 / columns);
    next += 4 * count, offset += 4 * count, size -= 4 * count;
  }
  for (; size > 0; --size) sum += fingerprint::term(*next++, offset++, column_keys[0].data());
  return sum;
}

/// Hashes elements whose positions are `step` apart, as in a transposed tensor.
template <class Bits>
std::uint64_t hash_spaced(const std::uint8_t* elements, std::size_t count, std::uint64_t position, std::uint64_t step) {
  std::uint64_t sum = 0;
  for (std::size_t index = 0; index < count; ++index, position += step)
    sum += fingerprint::term(bits_from<Bits>(elements + index * sizeof(Bits)), position * sizeof(Bits),
                             column_keys[0].data());
  return sum;
}

inline std::uint64_t hash_elements(std::span<const std::byte> elements, std::size_t width, const Positions& positions,
                                   std::int64_t start) {
  const Layout& layout = positions.layout;
  const auto spaced = width == 1   ? hash_spaced<std::uint8_t>
                      : width == 2 ? hash_spaced<std::uint16_t>
                      : width == 4 ? hash_spaced<std::uint32_t>
                                   : hash_spaced<std::uint64_t>;
  const auto* next = reinterpret_cast<const std::uint8_t*>(elements.data());
  std::uint64_t sum = 0;
  for (const auto end = start + static_cast<std::int64_t>(elements.size() / width); start < end;) {
    const std::int64_t count = std::min(end - start, layout.extents[0] - start % layout.extents[0]);
    const std::int64_t position = positions.first + layout.offset(start);
    sum += layout.strides[0] == 1 ? hash_bytes(next, count * width, position * width)
                                  : spaced(next, count, position, layout.strides[0]);
    next += count * width;
    start += count;
  }
  return sum;
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
