// The kernels that fill histograms.

#if defined(SPOTTER_COUNTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOTTER_COUNTS_INL
#undef SPOTTER_COUNTS_INL
#else
#define SPOTTER_COUNTS_INL
#endif

#include "statistics/cpu/passes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {

/// One multiplication finds the bin of nearly every value. Only one that may be on an edge is compared with it.
template <class T>
void count_bins(std::span<const T> values, const Bins& bins, std::int64_t* counters) {
  const Tag<double> d;
  const hn::Rebind<std::int32_t, Tag<double>> di;
  constexpr std::size_t lanes = lanes_of<double>;
  const Bins::Estimate estimate = bins.estimate();
  const auto scale = hn::Set(d, estimate.scale);
  const auto origin = hn::Set(d, estimate.origin);
  const auto density = hn::Set(d, estimate.density);
  const auto half = hn::Set(d, 0.5);
  const auto last = hn::Set(d, estimate.count - 0.5);
  const auto sure = hn::Set(d, 0.5 - estimate.doubt);

  std::array<std::int32_t, tile_size> found;
  std::size_t index = 0;
  for (; index + lanes <= values.size(); index += lanes) {
    prefetch_ahead(&values[index]);
    const auto raw = hn::Mul(hn::MulSub(load_doubles(&values[index]), scale, origin), density);
    const auto position = hn::Min(hn::Max(raw, half), last);
    const auto bin = hn::Floor(position);
    hn::StoreU(hn::DemoteTo(di, bin), di, &found[index]);
    if (HWY_LIKELY(hn::AllTrue(d, hn::Lt(hn::Abs(hn::Sub(hn::Sub(position, bin), half)), sure)))) continue;
    for (std::size_t lane = index; lane < index + lanes; ++lane) found[lane] = bins.index(values[lane]);
  }
  for (; index < values.size(); ++index) found[index] = bins.index(values[index]);

  // Neighbours often share a bin, and would each wait for the other's increment. So they take turns among copies.
  constexpr std::size_t copies = 4;
  std::array<std::uint16_t, copies * most_bins> counts;
  static_assert(tile_size <= UINT16_MAX);
  std::fill_n(counts.begin(), copies * estimate.count, 0);
  for (index = 0; index + copies <= values.size(); index += copies) {
    for (std::size_t copy = 0; copy < copies; ++copy) ++counts[copies * found[index + copy] + copy];
  }
  for (; index < values.size(); ++index) ++counts[copies * found[index]];
  for (std::size_t place = 0; place < copies * estimate.count; ++place) counters[place / copies] += counts[place];
}

template <class T>
void count_digits(std::span<const T> values, const Window& window, double* counters) {
  const Tag<T> d;
  const T low = value_of<T>(static_cast<Key<T>>(window.first));
  const auto lows = hn::Set(d, low);
  const auto highs = hn::Set(d, value_of<T>(static_cast<Key<T>>(window.last)));
  // Windows are narrow, so the few values inside are set aside, and counted one by one.
  std::array<T, tile_size + slack> inside;
  std::size_t count = 0;
  Counter<T> below;
  std::size_t index = 0;
  for (; index + lanes_of<T> <= values.size(); index += lanes_of<T>) {
    prefetch_ahead(&values[index]);
    const auto x = hn::LoadU(d, &values[index]);
    below.add(hn::Lt(x, lows));
    const auto chosen = hn::And(hn::Ge(x, lows), hn::Le(x, highs));
    if (HWY_UNLIKELY(!hn::AllFalse(d, chosen))) count += store_chosen(d, x, chosen, &inside[count]);
  }
  counters[0] += static_cast<double>(below.total());
  for (const T value : values.subspan(index)) {
    counters[0] += value < low ? 1 : 0;
    inside[count++] = value;
  }
  for (const T value : std::span{inside}.first(count)) {
    if (const int counter = window.counter_of(value); counter > 0) ++counters[counter];
  }
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
