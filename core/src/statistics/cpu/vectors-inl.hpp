// The vectors that the kernels use, and the one operation where Highway's own form is too slow: packing chosen lanes.

#if defined(SPOTTER_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_VECTORS_INL
#undef SPOTTER_VECTORS_INL
#else
#define SPOTTER_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Vectors of a size that is known when compiling, and at most a cache line.
template <class T>
using Tag = hn::CappedTag<T, 64 / sizeof(T)>;

template <class T>
inline constexpr std::size_t lanes_of = hn::MaxLanes(Tag<T>{});

inline constexpr bool has_mask_registers = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

#if HWY_TARGET == HWY_AVX2
/// For each mask of `lanes` bits, the positions of the 32-bit words that it chooses.
template <int lanes>
alignas(32) inline constexpr auto chosen_words = [] {
  std::array<std::array<std::int32_t, 8>, 1 << lanes> table{};
  for (int mask = 0; mask < 1 << lanes; ++mask) {
    for (int word = 0, count = 0; word < 8; ++word) {
      if ((mask >> (word * lanes / 8) & 1) != 0) table[mask][count++] = word;
    }
  }
  return table;
}();
#endif

/// Stores the chosen lanes at `target`, and returns their number. Overwrites a whole vector there.
template <class D>
HWY_INLINE std::size_t store_chosen(D d, hn::Vec<D> values, hn::Mask<D> chosen, hn::TFromD<D>* target) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // On Zen 4 compressing into memory is microcoded, and the zeroing form waits for its destination register.
  if constexpr (sizeof(*target) == 4) {
    hn::StoreU(hn::Vec<D>{_mm512_mask_compress_ps(values.raw, chosen.raw, values.raw)}, d, target);
  } else {
    hn::StoreU(hn::Vec<D>{_mm512_mask_compress_pd(values.raw, chosen.raw, values.raw)}, d, target);
  }
  return hn::CountTrue(d, chosen);
#elif HWY_TARGET == HWY_AVX2
  // Under GCC 12, Highway 1.0 copies its table to the stack at every call.
  const hn::Repartition<float, D> words;
  const auto all_ones = hn::VecFromMask(d, chosen);
  unsigned mask = 0;
  if constexpr (sizeof(*target) == 4) {
    mask = _mm256_movemask_ps(all_ones.raw);
  } else {
    mask = _mm256_movemask_pd(all_ones.raw);
  }
  const auto order = hn::SetTableIndices(words, chosen_words<32 / sizeof(*target)>[mask].data());
  hn::StoreU(hn::BitCast(d, hn::TableLookupLanes(hn::BitCast(words, values), order)), d, target);
  return hwy::PopCount(mask);
#else
  return hn::CompressStore(values, chosen, d, target);
#endif
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
