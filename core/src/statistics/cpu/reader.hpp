#pragma once

// One tensor as tiles of finite floats or doubles, whatever its dtype and layout, for one thread or several.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "runtime/cpu/threads.hpp"
#include "statistics/backend.hpp"
#include "statistics/cpu/kernels.hpp"

namespace spotter::detail::statistics::cpu {

/// The scratch memory of one thread.
struct Desk {
  static constexpr std::size_t counter_count = 65536;

  alignas(64) std::byte values[(tile_size + slack) * sizeof(double)];
  alignas(64) std::byte kept[(tile_size + slack) * sizeof(double)];
  std::array<std::int64_t, counter_count> counters;
};

/// The threads that work on one tensor, and the two buffers where they select.
struct Crew {
  std::span<Desk> desks;
  std::byte* candidates;
  std::byte* spare;
  /// Of each buffer, slack included.
  std::size_t bytes;
};

template <class T>
class Reader {
 public:
  Reader(const Input& input, const Crew& crew) : input_{input}, crew_{crew} {}

  [[nodiscard]] const Input& input() const { return input_; }
  [[nodiscard]] const Kernels<T>& run() const { return kernels_; }
  [[nodiscard]] std::span<Desk> desks() const { return crew_.desks; }
  [[nodiscard]] std::size_t capacity() const { return crew_.bytes / sizeof(T) - slack; }
  [[nodiscard]] T* spare() const { return reinterpret_cast<T*>(crew_.spare); }

  /// What the latest sweep or sample kept, in no particular order, unless it overflowed().
  [[nodiscard]] std::span<T> candidates() const { return {reinterpret_cast<T*>(crew_.candidates), kept_.load()}; }
  [[nodiscard]] bool overflowed() const { return kept_ > capacity(); }

  /// Fills `values` with one element from each of as many strata, finite or not.
  void sample(std::span<T> values, std::uint32_t seed) const {
    const Strata strata{input_.size, std::ssize(values), seed};
    visit_dtype(input_.dtype, [&]<class Stored>(Stored) {
      if constexpr (std::is_same_v<Real<Stored>, T>)
        sample_from(static_cast<const Stored*>(input_.data), strata, values);
    });
  }

  /// Makes the finite values of a sample the candidates.
  void keep_sample(std::size_t count, std::uint32_t seed) {
    const std::span values{reinterpret_cast<T*>(crew_.candidates), count};
    sample(values, seed);
    Tally ignored;
    kept_ = kernels_.keep_finite(values, values.data(), ignored);
    dirty_ |= kept_ < count;
  }

  /// Calls `visit(values, kept, tally, desk)` for each tile; it returns how many values it put at `kept`, and those
  /// become the candidates. The first sweep may meet values that are not finite, which `visit` must show in the
  /// tally's sum; it then gets that tile again without them. The total does not depend on the number of threads.
  template <class Visit>
  Tally sweep(Visit visit) {
    kept_ = 0;
    const std::int64_t blocks = (input_.size + block_size - 1) / block_size;
    Tally total;
    if (crew_.desks.size() == 1) {
      for (std::int64_t block = 0; block < blocks; ++block) total += sweep_block(block, crew_.desks[0], visit);
    } else {
      std::vector<Tally> tallies(static_cast<std::size_t>(blocks));
      parallel_for(blocks, static_cast<int>(crew_.desks.size()), [&](std::int64_t block, int worker) {
        tallies[block] = sweep_block(block, crew_.desks[worker], visit);
      });
      for (const Tally& tally : tallies) total += tally;
    }
    dirty_ = total.non_finite() > 0;
    return total;
  }

 private:
  /// What a thread takes at a time.
  static constexpr std::int64_t block_size = 16 * tile_size;

  template <class Stored>
  void sample_from(const Stored* elements, const Strata& strata, std::span<T> values) const {
    // Each element is a cache miss, so many are asked for before the first is read.
    constexpr std::size_t ahead = 64;
    std::array<const Stored*, ahead> pending{};
    const bool contiguous = input_.layout.contiguous();
    for (std::size_t index = 0; index < values.size() + ahead; ++index) {
      const Stored*& slot = pending[index % ahead];
      if (index >= ahead) values[index - ahead] = to_real(*slot);
      if (index >= values.size()) continue;
      const std::int64_t position = strata.position(static_cast<std::int32_t>(index));
      slot = elements + (contiguous ? position : input_.layout.offset(position));
      __builtin_prefetch(slot);
    }
  }

  /// In place where the elements are contiguous and of type T, and otherwise decoded into `buffer`.
  std::span<const T> read(std::int64_t start, std::size_t count, T* buffer) const {
    const Layout& layout = input_.layout;
    if (layout.contiguous() && input_.dtype == dtype_of<T>) return {static_cast<const T*>(input_.data) + start, count};
    const auto element_bytes = static_cast<std::int64_t>(size_of(input_.dtype));
    for (std::span<T> left{buffer, count}; !left.empty();) {
      const std::size_t row = std::min<std::size_t>(left.size(), layout.extents[0] - start % layout.extents[0]);
      kernels_.decode(static_cast<const std::byte*>(input_.data) + layout.offset(start) * element_bytes, input_.dtype,
                      layout.strides[0], left.first(row));
      left = left.subspan(row);
      start += static_cast<std::int64_t>(row);
    }
    return {buffer, count};
  }

  template <class Visit>
  Tally sweep_block(std::int64_t block, Desk& desk, Visit& visit) {
    T* const buffer = reinterpret_cast<T*>(desk.values);
    T* const kept = reinterpret_cast<T*>(desk.kept);
    const std::int64_t end = std::min(input_.size, (block + 1) * block_size);
    Tally total;
    bool dirty = dirty_;
    for (std::int64_t start = block * block_size; start < end; start += tile_size) {
      const std::span<const T> values = read(start, std::min<std::size_t>(tile_size, end - start), buffer);
      Tally tally;
      std::size_t count = 0;
      if (!dirty) {
        count = visit(values, kept, tally, desk);
        dirty = !std::isfinite(tally.sum);
      }
      if (dirty) {
        tally = {};
        const std::span<const T> finite{buffer, kernels_.keep_finite(values, buffer, tally)};
        count = visit(finite, kept, tally, desk);
      }
      total += tally;
      if (count == 0) continue;
      const std::size_t place = kept_.fetch_add(count, std::memory_order_relaxed);
      if (place + count <= capacity()) std::copy_n(kept, count, reinterpret_cast<T*>(crew_.candidates) + place);
    }
    return total;
  }

  const Input& input_;
  const Crew& crew_;
  const Kernels<T>& kernels_ = kernels<T>();
  /// Whether the tensor is known to hold values that are not finite.
  bool dirty_ = false;
  std::atomic<std::size_t> kept_ = 0;
};

}  // namespace spotter::detail::statistics::cpu
