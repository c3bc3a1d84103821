// The vectors that the kernels use, and the operations where Highway's own form is too slow or missing.

#if defined(SPOTTER_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_VECTORS_INL
#undef SPOTTER_VECTORS_INL
#else
#define SPOTTER_VECTORS_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "statistics/cpu/filter.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Vectors of a size that is known when compiling, and at most a cache line.
template <class T>
using Tag = hn::CappedTag<T, 64 / sizeof(T)>;

template <class T>
inline constexpr std::size_t lanes_of = hn::MaxLanes(Tag<T>{});

/// A group is the values whose keys of one byte fill a vector. Every pass sums whole groups in vectors, and the rest
/// one by one, so that moments do not depend on which pass found them.
inline constexpr std::size_t group_size = lanes_of<std::int8_t>;

inline constexpr bool has_mask_registers = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

/// The hardware's own prefetcher stops at each page, and runs too little ahead of a loop that computes this much.
HWY_INLINE void prefetch_ahead(const void* address, std::intptr_t bytes = 4096) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the tensor, where a pointer may not
  hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<std::intptr_t>(address) + bytes));
}

/// A bit for each lane, the first one lowest.
template <class D>
HWY_INLINE std::uint64_t bits_of(D d, hn::Mask<D> mask) {
  std::uint64_t bits = 0;
  hn::StoreMaskBits(d, mask, reinterpret_cast<std::uint8_t*>(&bits));
  return bits;
}

/// Of a bit for each value, those for the vector that starts at `index`.
template <class T>
HWY_INLINE std::uint64_t bits_at(const std::uint8_t* all, std::size_t index) {
  std::conditional_t<lanes_of<T> <= 8, std::uint8_t, std::uint16_t> bits = 0;
  std::memcpy(&bits, all + index / 8, sizeof bits);
  return lanes_of<T> >= 8 ? bits : bits >> index % 8 & ((1U << lanes_of<T>)-1);
}

/// For each choice among `lanes` lanes, the positions of a vector's `parts` with those of the chosen lanes first.
template <class Position, int parts, int lanes>
alignas(32) inline constexpr auto chosen_first = [] {
  std::array<std::array<Position, parts>, 1 << lanes> table{};
  for (int chosen = 0; chosen < 1 << lanes; ++chosen) {
    for (int count = 0; const int state : {1, 0}) {
      for (int part = 0; part < parts; ++part) {
        if ((chosen >> (part * lanes / parts) & 1) == state) table[chosen][count++] = static_cast<Position>(part);
      }
    }
  }
  return table;
}();

/// The lanes whose bits are set, followed by the others unless the target has_mask_registers.
template <class D>
HWY_INLINE hn::Vec<D> compress([[maybe_unused]] D d, hn::Vec<D> values, std::uint64_t chosen) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // On Zen 4 compressing into memory is microcoded, and the zeroing form waits for its destination register.
  if constexpr (sizeof(hn::TFromD<D>) == 4) {
    return {_mm512_mask_compress_ps(values.raw, static_cast<__mmask16>(chosen), values.raw)};
  } else {
    return {_mm512_mask_compress_pd(values.raw, static_cast<__mmask8>(chosen), values.raw)};
  }
#elif HWY_TARGET == HWY_SCALAR
  static_cast<void>(chosen);
  return values;
#else
  // Under GCC 12, Highway 1.0's Compress copies its table to the stack at every call.
  constexpr int lanes = hn::MaxLanes(D{});
#if HWY_TARGET == HWY_AVX2
  const hn::Repartition<float, D> words;
  const auto order = hn::SetTableIndices(words, chosen_first<std::int32_t, 8, lanes>[chosen].data());
  return hn::BitCast(d, hn::TableLookupLanes(hn::BitCast(words, values), order));
#else
  const hn::Repartition<std::uint8_t, D> bytes;
  const auto order = hn::Load(bytes, chosen_first<std::uint8_t, 16, lanes>[chosen].data());
  return hn::BitCast(d, hn::TableLookupBytes(hn::BitCast(bytes, values), order));
#endif
#endif
}

/// Stores the lanes whose bits are set at `target`, and returns their number. Overwrites a whole vector there.
template <class D>
HWY_INLINE std::size_t store_chosen(D d, hn::Vec<D> values, std::uint64_t chosen, hn::TFromD<D>* target) {
  hn::StoreU(compress(d, values, chosen), d, target);
  return hwy::PopCount(chosen);
}

/// Calls `store(x, test(x))` for each of `count` vectors. Many virtual machines let no load pass a store whose address
/// is still unknown, so the tests, which decide the addresses, run a batch ahead of the stores.
template <class T, class Test, class Store>
HWY_INLINE void for_each_vector(const T* values, std::size_t count, Test test, Store store) {
  constexpr std::size_t batch = 8;
  const auto at = [&](std::size_t index) HWY_ATTR { return hn::LoadU(Tag<T>{}, values + index * lanes_of<T>); };
  std::size_t index = 0;
  for (; index + batch <= count; index += batch) {
    std::uint16_t results[batch];
    for (std::size_t one = 0; one < batch * lanes_of<T>; one += 64 / sizeof(T))
      prefetch_ahead(values + index * lanes_of<T> + one);
    for (std::size_t one = 0; one < batch; ++one) results[one] = static_cast<std::uint16_t>(test(at(index + one)));
    for (std::size_t one = 0; one < batch; ++one) store(at(index + one), results[one]);
  }
  for (; index < count; ++index) store(at(index), test(at(index)));
}

#if HWY_TARGET != HWY_SCALAR
/// Two vectors of int32 or int16, saturated to lanes of half the width. Each 16 bytes has 8 of `a`, then 8 of `b`.
template <class V, class Narrow = hwy::MakeNarrow<hn::TFromV<V>>>
HWY_INLINE hn::Vec<Tag<Narrow>> narrow(V a, V b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return {sizeof(Narrow) == 2 ? _mm512_packs_epi32(a.raw, b.raw) : _mm512_packs_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {sizeof(Narrow) == 2 ? _mm256_packs_epi32(a.raw, b.raw) : _mm256_packs_epi16(a.raw, b.raw)};
#else
  const hn::Half<Tag<Narrow>> half;
  return hn::Combine(Tag<Narrow>{}, hn::DemoteTo(half, b), hn::DemoteTo(half, a));
#endif
}

/// Puts what narrow() made of several vectors in their order. Each gave one `Piece` to every 16 bytes.
template <class Piece = std::int32_t, class V>
HWY_INLINE V in_order(V narrowed) {
  static constexpr auto order = [] {
    constexpr int blocks = lanes_of<std::int32_t> / 4;
    constexpr int width = sizeof(Piece) / 4;
    std::array<std::int32_t, 4 * blocks> words{};
    for (int word = 0; word < 4 * blocks; ++word)
      words[word] = word / width % blocks * 4 + word / width / blocks * width + word % width;
    return words;
  }();
  const Tag<std::int32_t> words;
  return hn::BitCast(hn::DFromV<V>{},
                     hn::TableLookupLanes(hn::BitCast(words, narrowed), hn::SetTableIndices(words, order.data())));
}

/// What ByteSet::contains gives, for a vector.
HWY_INLINE hn::Mask<Tag<std::int8_t>> are_in(const ByteSet& set, hn::Vec<Tag<std::int8_t>> bytes) {
  alignas(16) static constexpr std::uint8_t single_bits[16] = {1, 2, 4, 8, 16, 32, 64, 128,
                                                               1, 2, 4, 8, 16, 32, 64, 128};
  const Tag<std::uint8_t> d;
  const auto all = hn::BitCast(d, bytes);
  // x86 ignores the bits between the lowest four and the highest.
  const auto place = HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128 ? all : hn::And(all, hn::Set(d, 0x8f));
  const auto bits = hn::Or(hn::TableLookupBytesOr0(hn::LoadDup128(d, set.bits.data()), place),
                           hn::TableLookupBytesOr0(hn::LoadDup128(d, &set.bits[16]), hn::Xor(place, hn::Set(d, 0x80))));
  const auto bit = hn::TableLookupBytes(hn::LoadDup128(d, single_bits), hn::ShiftRight<4>(all));
  return hn::RebindMask(Tag<std::int8_t>{}, hn::TestBit(bits, bit));
}
#endif

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
