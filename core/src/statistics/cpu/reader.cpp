#include "statistics/cpu/reader.hpp"

#include <cstring>

#include "statistics/sampling.hpp"

namespace spotter::detail::statistics::cpu {
namespace {

/// Calls `function` with an unsigned integer of the dtype's size.
template <class Function>
void visit_size(DType dtype, Function function) {
  if (size_of(dtype) == 1) return function(std::uint8_t{});
  if (size_of(dtype) == 2) return function(std::uint16_t{});
  return size_of(dtype) == 4 ? function(std::uint32_t{}) : function(std::uint64_t{});
}

/// Short inner dimensions form a period, and the innermost loop runs along the first long one.
template <class Bits>
void gather(const Bits* data, const Layout& layout, std::int64_t start, std::span<Bits> target) {
  constexpr std::int64_t longest_period = 32;
  int along = 0;
  std::int64_t period = 1;
  while (along + 1 < layout.rank && period * layout.extents[along] <= longest_period) period *= layout.extents[along++];
  std::array<std::int64_t, longest_period> offsets;
  for (std::int64_t place = 0; place < period; ++place) offsets[place] = layout.offset(place);

  const std::int64_t extent = layout.extents[along];
  const std::int64_t stride = layout.strides[along];
  for (std::int64_t done = 0; done < std::ssize(target);) {
    const std::int64_t position = start + done;
    const Bits* const first = data + layout.offset(position);
    const std::int64_t steps = std::min((std::ssize(target) - done) / period, extent - position / period % extent);
    if (steps == 0 || position % period != 0) {
      std::memcpy(&target[done++], first, sizeof(Bits));
      continue;
    }
    for (std::int64_t place = 0; place < period; ++place) {
      const Bits* const from = first + offsets[place];
      Bits* const to = &target[done + place];
#pragma GCC unroll 4
      for (std::int64_t step = 0; step < steps; ++step)
        std::memcpy(to + step * period, from + step * stride, sizeof(Bits));
    }
    done += steps * period;
  }
}

/// The elements of a sample, from number `start` on.
template <class Bits>
void gather_sample(const Bits* data, const Layout& layout, const CpuSample& sample, std::int64_t start,
                   std::span<Bits> target) {
  // Each pair is a cache miss. With the places worked out beforehand, twice as many misses overlap.
  constexpr std::size_t batch = 512;
  std::array<std::int64_t, batch> offsets;
  for (std::size_t done = 0; done < target.size(); done += batch) {
    const std::span used = std::span{offsets}.first(std::min(batch, target.size() - done));
    for (std::size_t index = 0; index < used.size(); index += 2)
      std::ranges::copy(sample.pair((start + static_cast<std::int64_t>(done + index)) / 2), &used[index]);
    if (!layout.contiguous())
      std::ranges::transform(used, used.begin(), [&](auto position) { return layout.offset(position); });
    for (std::size_t index = 0; index < used.size(); index += 2) __builtin_prefetch(data + used[index]);
    for (std::size_t index = 0; index < used.size(); ++index)
      std::memcpy(&target[done + index], data + used[index], sizeof(Bits));
  }
}

}  // namespace

Workers Workers::in(std::byte* memory, std::size_t count, std::size_t bytes) {
  const std::span scratch{reinterpret_cast<ThreadScratch*>(memory), count};
  const std::span counters{reinterpret_cast<PatternCounter*>(memory + scratch.size_bytes()), count};
  for (PatternCounter& counter : counters) counter.forget();
  std::byte* const buffers = memory + scratch.size_bytes() + counters.size_bytes();
  return {scratch, counters, buffers, buffers + count * bytes, count * bytes};
}

const void* read_elements(const void* data, const Layout& layout, DType dtype, std::int64_t start, std::size_t count,
                          void* buffer) {
  if (layout.contiguous()) return static_cast<const std::byte*>(data) + start * size_of(dtype);
  visit_size(dtype, [&]<class Bits>(Bits) {
    gather<Bits>(static_cast<const Bits*>(data), layout, start, {static_cast<Bits*>(buffer), count});
  });
  return buffer;
}

template <class T>
std::span<T> Reader<T>::sample(std::int64_t count, std::uint32_t seed) {
  const CpuSample sample{size(), std::min(count, capacity()), seed};
  ThreadScratch& scratch = workers_.scratch[0];
  auto* const values = reinterpret_cast<T*>(workers_.candidates);
  for (std::int64_t start = 0; start < sample.size(); start += tile_size) {
    const std::size_t part = std::min<std::size_t>(tile_size, sample.size() - start);
    const auto take = [&](const void* data, const Layout& layout, ThreadScratch::Buffer& buffer) -> const void* {
      if (data == nullptr) return nullptr;
      visit_size(input_.dtype, [&]<class Bits>(Bits) {
        gather_sample<Bits>(static_cast<const Bits*>(data), layout, sample, start, {buffer.as<Bits>(), part});
      });
      return buffer.bytes;
    };
    kernels_.decode(take(input_.data, input_.layout, scratch.elements),
                    take(input_.minus, input_.minus_layout, scratch.output), input_.dtype, {values + start, part});
  }
  Tally tally;
  kept_ = static_cast<std::int64_t>(kernels_.keep_finite({values, values + sample.size()}, values, tally));
  if (tally.non_finite() > 0) all_finite_ = false;
  return candidates();
}

template <class T>
auto Reader<T>::read(std::int64_t start, std::size_t count, ThreadScratch& scratch) const -> Read {
  const void* const elements = read_elements(input_.data, input_.layout, input_.dtype, start, count, &scratch.elements);
  if (input_.dtype == dtype_of<T> && input_.minus == nullptr)
    return {elements, {static_cast<const T*>(elements), count}};
  const void* const minus = input_.minus == nullptr ? nullptr
                                                    : read_elements(input_.minus, input_.minus_layout, input_.dtype,
                                                                    start, count, &scratch.output);
  kernels_.decode(elements, minus, input_.dtype, {scratch.values.as<T>(), count});
  return {elements, {scratch.values.as<T>(), count}};
}

template <class T>
std::uint64_t Reader<T>::hash_tile(const Read& tile, std::int64_t start, bool is_finite, ThreadScratch& scratch) const {
  if (input_.minus == nullptr) {
    const std::size_t width = size_of(input_.dtype);
    return kernels_.hash({static_cast<const std::byte*>(tile.elements), tile.values.size() * width}, width,
                         input_.positions, start);
  }
  // Devices differ in the NaN that a subtraction makes, so all count as one.
  const std::span differences{scratch.values.as<T>(), tile.values.size()};
  if (!is_finite)
    std::ranges::replace_if(
        differences, [](T value) { return std::isnan(value); }, std::numeric_limits<T>::quiet_NaN());
  return kernels_.hash(std::as_bytes(differences), sizeof(T), input_.positions, start);
}

template <class T>
Tally Reader<T>::pass(const std::function<std::size_t(const Tile<T>&)>& visit) {
  const auto pass_block = [&](std::int64_t block, int worker) {
    ThreadScratch& scratch = workers_.scratch[worker];
    const std::int64_t end = std::min(size(), (block + 1) * block_size);
    Tally total;
    bool needs_cleaning = all_finite_ == false;
    for (std::int64_t start = block * block_size; start < end; start += tile_size) {
      const Read tile = read(start, std::min<std::size_t>(tile_size, end - start), scratch);
      const std::span<const T> values = tile.values;
      // A single thread knows where its next candidates go, and so need not copy them.
      const bool in_place = workers_.scratch.size() == 1 && kept_ + std::ssize(values) <= capacity();
      T* const output = in_place ? candidates().data() + kept_ : scratch.output.as<T>();
      Tally tally;
      std::size_t count = 0;
      if (!needs_cleaning) {
        count = visit({values, all_finite_.has_value(), tally, output, workers_.counters[worker]});
        needs_cleaning = !all_finite_.has_value() && !std::isfinite(tally.sum);
      }
      if (hashes_) hash_ += hash_tile(tile, start, !needs_cleaning, scratch);
      if (needs_cleaning) {
        tally = {};
        const std::span<const T> finite{scratch.values.as<T>(),
                                        kernels_.keep_finite(values, scratch.values.as<T>(), tally)};
        count = visit({finite, true, tally, output, workers_.counters[worker]});
      }
      total += tally;
      if (count == 0) continue;
      const std::int64_t place = kept_.fetch_add(static_cast<std::int64_t>(count), std::memory_order_relaxed);
      if (!in_place && place + static_cast<std::int64_t>(count) <= capacity())
        std::copy_n(output, count, reinterpret_cast<T*>(workers_.candidates) + place);
    }
    return total;
  };

  kept_ = 0;
  Tally total;
  if (workers_.scratch.size() == 1) {
    for (std::int64_t block = 0; block < blocks_of(input_); ++block) total += pass_block(block, 0);
  } else {
    std::vector<Tally> tallies(blocks_of(input_));
    parallel_for(std::ssize(tallies), static_cast<int>(workers_.scratch.size()),
                 [&](std::int64_t block, int worker) { tallies[block] = pass_block(block, worker); });
    for (const Tally& tally : tallies) total += tally;
  }
  hashes_ = false;
  all_finite_ = total.non_finite() == 0;
  return total;
}

template class Reader<float>;
template class Reader<double>;

}  // namespace spotter::detail::statistics::cpu
