#pragma once

// The fingerprint, taken from the loads that a kernel makes anyway.

#include "statistics/cuda/counters.cuh"

namespace spotter::detail::statistics::gpu {

/// The block's table of fingerprint::column_key(), which a Hasher fills.
__device__ inline unsigned* column_keys() {
  __shared__ alignas(16) unsigned table[fingerprint::columns];
  return table;
}

/// Hashes four words that follow each other in the whole tensor, from number `first` on.
__device__ inline std::uint64_t hash_words(const unsigned (&words)[4], std::uint64_t first) {
  const unsigned column = first % fingerprint::columns;
  std::uint64_t in_row = 0;
  std::uint64_t in_next_row = 0;
  if (column + 4 <= fingerprint::columns) {
    for (unsigned i = 0; i < 4; ++i) in_row += std::uint64_t{words[i]} * column_keys()[column + i];
    return in_row * fingerprint::row_key(first / fingerprint::columns);
  }
  for (unsigned i = 0; i < 4; ++i) {
    const std::uint64_t product = std::uint64_t{words[i]} * column_keys()[(column + i) % fingerprint::columns];
    (column + i < fingerprint::columns ? in_row : in_next_row) += product;
  }
  return in_row * fingerprint::row_key(first / fingerprint::columns) +
         in_next_row * fingerprint::row_key(first / fingerprint::columns + 1);
}

/// The general way, for `count` elements of `width` bytes from number `index` on, with zeros after them in `bytes`.
/// Most tensors need it only at their ends, so it is not inlined.
__device__ __noinline__ inline std::uint64_t hash_pack(const Positions& positions, std::int64_t index, ulonglong2 bytes,
                                                       int width, int count) {
  const Layout& layout = positions.layout;
  std::int64_t position = positions.first + offset_in(layout, index);
  std::int64_t left_in_run = layout.extents[0] - index % layout.extents[0];
  if (layout.strides[0] == 1 && count <= left_in_run && position * width % 4 == 0) {
    unsigned words[4];
    std::memcpy(words, &bytes, sizeof words);
    return hash_words(words, static_cast<std::uint64_t>(position) * width / 4);
  }
  std::uint64_t sum = 0;
#pragma unroll 1
  for (int byte = 0;;) {
    const std::uint64_t bits = (byte < 8 ? bytes.x : bytes.y) >> byte % 8 * 8 & ~std::uint64_t{0} >> (64 - 8 * width);
    sum += width == 8 ? fingerprint::term(bits, position * width, column_keys())
                      : fingerprint::term(static_cast<unsigned>(bits), position * width, column_keys());
    if (byte += width; byte == count * width) return sum;
    ++index;
    position += layout.strides[0];
    if (--left_in_run > 0) continue;
    position = positions.first + offset_in(layout, index);
    left_in_run = layout.extents[0];
  }
}

/// One thread's part of a tensor's fingerprint. It does nothing unless that was asked for.
class Hasher {
 public:
  /// The block may wait here.
  __device__ Hasher(const Work& work, const Job& job) : work_{work}, job_{job}, on_{work.layout.has_fingerprint} {
    if (!on_) return;
    if (threadIdx.x < columns) column_keys()[threadIdx.x] = fingerprint::column_key(threadIdx.x);
    positions_ = &fetch<Positions>([&] { return work.positions + job.record; });
    first_ = positions_->layout.contiguous() ? positions_->first : scattered;
  }

  /// Takes packs of Stored that lie a warp's width apart, from element number `index` on.
  template <class Stored, class Loaded, int packs>
  __device__ void add(const Loaded (&loaded)[packs], std::int64_t index) {
    constexpr int size = sizeof(Loaded) / sizeof(Stored);
    if (!on_) return;
    if constexpr (constexpr int bytes = size * sizeof(Stored); size > 1) {
      const std::uint64_t offset = (first_ + index) * sizeof(Stored);
      const auto is_clear = [&](std::uint64_t bits) { return (offset & (scattered * sizeof(Stored) | bits)) == 0; };
      const unsigned column = offset / 4 % columns;
      // Usually the warp starts a row, and then the compiler knows after which packs a row ends.
      if (bytes == 16 && is_clear(row_bytes / 2 | (bytes - 1)))
        return add_words<bytes / 4>(loaded, offset / row_bytes, column % (columns / 2));
      if (is_clear(bytes - 1)) return add_words<bytes / 4>(loaded, offset / row_bytes, column);
    }
    for (int pack = 0; pack < packs; ++pack) {
      ulonglong2 bytes{};
      std::memcpy(&bytes, &loaded[pack], sizeof loaded[pack]);
      sum_ += hash_pack(*positions_, index + 32 * size * pack, bytes, sizeof(Stored), size);
    }
  }

  /// The same for computed values. Devices differ in the NaN that they make, so all count as one.
  template <int packs, int size, class T>
  __device__ void add_differences(const T* values, std::int64_t index) {
    if (!on_) return;
    constexpr auto nan = static_cast<Key<T>>(sizeof(T) == 4 ? 0x7fc00000 : 0x7ff8000000000000);
    Pack<Key<T>, size> bits[packs];
    for (int i = 0; i < packs * size; ++i) {
      std::memcpy(&bits[i / size].elements[i % size], &values[i], sizeof(T));
      if (isnan(values[i])) bits[i / size].elements[i % size] = nan;
    }
    add<T>(bits, index);
  }

  /// Whole warps add their sums to the record, which `start` has cleared. Nothing is hashed after that.
  __device__ void finish() {
    if (!on_) return;
    on_ = false;
    unsigned parts[fingerprint::parts];
    for (int part = 0; part < fingerprint::parts; ++part) parts[part] = warp_reduce(fingerprint::part_of(sum_, part));
    if (lane() != 0) return;
    double* const totals = record_of(work_, job_) + work_.layout.hash();
    for (int part = 0; part < fingerprint::parts; ++part) atomicAdd(&totals[part], parts[part]);
  }

 private:
  static constexpr unsigned columns = fingerprint::columns;
  static constexpr unsigned row_bytes = 4 * columns;
  /// A bit that no position has.
  static constexpr std::uint64_t scattered = std::uint64_t{1} << 60;

  /// No pack of `size` words crosses the end of a row, since `column` is a multiple of that.
  template <int size, class Loaded, int packs>
  __device__ void add_words(const Loaded (&loaded)[packs], std::uint64_t row, unsigned column) {
    std::uint64_t in_row = 0;
#pragma unroll
    for (int pack = 0; pack < packs; ++pack) {
      unsigned words[size];
      std::memcpy(words, &loaded[pack], sizeof words);
      const auto factors = *reinterpret_cast<const Pack<unsigned, size>*>(column_keys() + column);
      for (int i = 0; i < size; ++i)
        asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(in_row) : "r"(words[i]), "r"(factors.elements[i]));
      column += 32 * size;
      if (column < columns && pack + 1 < packs) continue;
      sum_ += in_row * fingerprint::row_key(row++);
      in_row = 0;
      column -= columns;
    }
  }

  const Work& work_;
  const Job& job_;
  bool on_;
  const Positions* positions_ = nullptr;
  /// The position of the first element if the others follow it, or else `scattered`.
  std::uint64_t first_ = 0;
  std::uint64_t sum_ = 0;
};

/// A Hasher if a kernel is compiled with one. Its registers would slow down the calls that need none.
template <bool hashes>
__device__ auto make_hasher(const Work& work, const Job& job) {
  if constexpr (hashes) {
    return Hasher{work, job};
  } else {
    return NoHasher{};
  }
}

}  // namespace spotter::detail::statistics::gpu
