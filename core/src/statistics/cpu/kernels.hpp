#pragma once

// The vector code of the CPU back end, chosen at run time. T is float or double.

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <spotter/runtime/dtype.hpp>

#include "statistics/bins.hpp"
#include "statistics/count_request.hpp"
#include "statistics/record.hpp"
#include "statistics/sampling.hpp"

namespace spotter::detail::statistics::cpu {

/// The most values that a kernel other than split() and select() takes at once. Two tiles fit the L2 cache.
inline constexpr std::size_t tile_size = 16384;

/// Every buffer that a kernel writes has room for this many more values than it is to hold.
inline constexpr std::size_t slack = 64;

/// Class c is [lo[c], lo[c + 1]), and its bracket the part of it up to hi[c]. lo[0] is minus infinity.
template <class T>
struct Brackets {
  std::array<T, classes> lo, hi;
  /// Whether values that equal an end of their bracket are counted instead of kept.
  bool count_ends = false;
};

/// What passes learn about some of a tensor's values.
struct Tally {
  using Counts = std::array<std::int64_t, classes>;

  /// `sum` is not finite if a value was not, whether or not moments were asked for.
  double sum = 0, squares = 0, magnitudes = 0;
  double min = std::numeric_limits<double>::infinity(), max = -std::numeric_limits<double>::infinity();
  std::int64_t nans = 0, posinfs = 0, neginfs = 0, zeros = 0;
  Counts in_class{}, at_lo{}, at_hi{};

  Tally& operator+=(const Tally& other);

  [[nodiscard]] std::int64_t non_finite() const { return nans + posinfs + neginfs; }
};

/// An order statistic to find.
template <class T>
struct Wanted {
  std::int64_t rank;
  T value;
};

template <class T>
struct Kernels {
  using Values = std::span<const T>;

  /// Reads elements that lie `stride` apart.
  void (*decode)(const void* elements, DType dtype, std::int64_t stride, std::span<T> values);

  /// Copies the finite values to `kept`, which may be where they are, and counts the others.
  std::size_t (*keep_finite)(Values values, T* kept, Tally& tally);

  /// Finds zeros and extrema, and moments unless `centre` is null.
  void (*survey)(Values values, const Centre* centre, Tally& tally);

  /// Finds zeros, moments unless `centre` is null, and counts by class, and copies what lies in a bracket to `kept`.
  std::size_t (*classify)(Values values, const Centre* centre, const Brackets<T>& brackets, T* kept, Tally& tally);

  /// Leaves the values below `pivot` at the front, and returns their number. Moves the others to `rest`.
  std::size_t (*split)(std::span<T> values, T pivot, T* rest);

  /// Finds order statistics, given by ascending rank; the smallest value has `first_rank`. Destroys the values and
  /// what follows them in their buffer, and as many at `spare`.
  void (*select)(std::span<T> values, T* spare, std::int64_t first_rank, std::span<Wanted<T>> wanted);

  /// Adds to the counter of each value's bin.
  void (*count_bins)(Values values, const Bins& bins, std::int64_t* counters);

  /// Adds to a window's counters. The values need not be finite.
  void (*count_digits)(Values values, const Window& window, double* counters);
};

/// Those for the best instruction set that Highway now allows.
template <class T>
const Kernels<T>& kernels();

}  // namespace spotter::detail::statistics::cpu
