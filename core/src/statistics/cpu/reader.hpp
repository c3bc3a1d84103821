#pragma once

// One tensor as tiles of finite floats or doubles, whatever its dtype and layout, for one thread or several.

#include <atomic>
#include <cmath>
#include <optional>
#include <vector>

#include "runtime/cpu/threads.hpp"
#include "statistics/backend.hpp"
#include "statistics/cpu/kernels.hpp"
#include "statistics/cpu/pattern_counter.hpp"

namespace spotter::detail::statistics::cpu {

struct ThreadScratch {
  struct alignas(64) Buffer {
    std::byte bytes[(tile_size + slack) * sizeof(double)];

    template <class T>
    T* as() {
      return reinterpret_cast<T*>(bytes);
    }
  };

  /// `output` is for what a pass makes of a tile.
  Buffer elements, values, output;
};

/// The threads that work on one tensor, and the two buffers where they select.
struct Workers {
  /// One of each for each thread.
  std::span<ThreadScratch> scratch;
  std::span<PatternCounter> counters;
  std::byte* candidates;
  std::byte* spare;
  /// Of each buffer, slack included.
  std::size_t bytes;

  /// `bytes` is for one thread, and a multiple of 64.
  static std::size_t scratch_bytes(std::size_t count, std::size_t bytes) {
    return count * (sizeof(ThreadScratch) + sizeof(PatternCounter) + 2 * bytes);
  }

  /// Lays out scratch_bytes() of memory, which may hold anything.
  static Workers in(std::byte* memory, std::size_t count, std::size_t bytes);

  /// One thread, with its share of the buffers.
  [[nodiscard]] Workers only(std::size_t worker) const {
    const std::size_t share = bytes / scratch.size();
    return {scratch.subspan(worker, 1), counters.subspan(worker, 1), candidates + worker * share,
            spare + worker * share, share};
  }
};

/// What a thread takes at a time.
inline constexpr std::int64_t block_size = 32 * tile_size;

inline std::int64_t blocks_of(const Input& input) { return (input.size + block_size - 1) / block_size; }

/// The `count` elements from position `start` on: in place if they are contiguous, and otherwise copied to `buffer`.
const void* read_elements(const void* data, const Layout& layout, DType dtype, std::int64_t start, std::size_t count,
                          void* buffer);

template <class T>
struct Tile {
  std::span<const T> values;
  /// If false, the visitor must show a value that is not finite in the tally's sum, and change nothing else for good.
  /// It then gets the tile again without such values. Only a tensor's first pass has tiles like that.
  bool surely_finite;
  Tally& tally;
  /// Has room for the values. Those that a visitor says it has put there become the reader's candidates.
  T* output;
  PatternCounter& counter;
};

template <class T>
class Reader {
 public:
  Reader(const Input& input, const Workers& workers) : input_{input}, workers_{workers} {}

  [[nodiscard]] std::int64_t size() const { return input_.size; }
  [[nodiscard]] const Kernels<T>& run() const { return kernels_; }
  [[nodiscard]] std::span<PatternCounter> counters() const { return workers_.counters; }
  [[nodiscard]] std::int64_t capacity() const { return static_cast<std::int64_t>(workers_.bytes / sizeof(T) - slack); }
  /// The share of the tensor that fits among the candidates.
  [[nodiscard]] double room() const { return static_cast<double>(capacity()) / static_cast<double>(size()); }

  /// Makes the next pass's tiles surely finite, though it be the first.
  Reader& without_non_finite() { return all_finite_ = false, *this; }

  /// Makes the next pass hash the elements too, while they are in the cache.
  void hash_in_next_pass() { hashes_ = true; }
  [[nodiscard]] std::uint64_t hash() const { return hash_; }

  /// What the latest pass or sample kept, in no particular order, unless it overflowed().
  [[nodiscard]] std::span<T> candidates() const {
    return {reinterpret_cast<T*>(workers_.candidates), static_cast<std::size_t>(kept_)};
  }
  [[nodiscard]] T* spare() const { return reinterpret_cast<T*>(workers_.spare); }
  [[nodiscard]] bool overflowed() const { return kept_ > capacity(); }

  /// Finds order statistics among the candidates, which it destroys. Sorts `wanted` by rank.
  void select(std::span<Wanted<T>> wanted) const {
    std::ranges::sort(wanted, {}, &Wanted<T>::rank);
    kernels_.select(candidates(), spare(), wanted);
  }

  /// Makes the finite values among about `count`, from all over the tensor, the candidates, and returns them.
  std::span<T> sample(std::int64_t count, std::uint32_t seed);

  /// Calls `visit(tile)` for each tile; it returns how many values it kept. The total of the tallies does not depend on
  /// the number of threads.
  Tally pass(const std::function<std::size_t(const Tile<T>&)>& visit);

 private:
  struct Read {
    const void* elements;
    std::span<const T> values;
  };

  Read read(std::int64_t start, std::size_t count, ThreadScratch& scratch) const;
  std::uint64_t hash_tile(const Read& tile, std::int64_t start, bool is_finite, ThreadScratch& scratch) const;

  const Input& input_;
  const Workers& workers_;
  const Kernels<T>& kernels_ = kernels<T>();
  /// Unknown until a sample or a pass has shown it.
  std::optional<bool> all_finite_;
  std::atomic<std::int64_t> kept_ = 0;
  bool hashes_ = false;
  std::atomic<std::uint64_t> hash_ = 0;
};

}  // namespace spotter::detail::statistics::cpu
