#pragma once

// The vector code of the CPU back end, chosen at run time. T is float or double.

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <spotter/runtime/dtype.hpp>

#include "statistics/bins.hpp"
#include "statistics/count_request.hpp"
#include "statistics/cpu/filter.hpp"
#include "statistics/record.hpp"

namespace spotter::detail::statistics::cpu {

/// The most values that a pass gives a kernel at once.
inline constexpr std::size_t tile_size = 8192;

/// Every buffer of values has room for this many more than it is to hold.
inline constexpr std::size_t slack = 64;

/// What passes learn about some of a tensor's values.
struct Tally {
  /// `sum` is not finite if a value was not, whether or not moments were asked for.
  double sum = 0, squares = 0, magnitudes = 0, cubes = 0, fourths = 0;
  double min = std::numeric_limits<double>::infinity(), max = -std::numeric_limits<double>::infinity();
  std::int64_t nans = 0, posinfs = 0, neginfs = 0, zeros = 0;
  /// For each of a Filter's brackets, the values below it that are neither kept nor ties.
  std::array<std::int64_t, most_brackets> dropped_below{};
  std::array<std::int64_t, most_ties> ties{};

  Tally& operator+=(const Tally& other);

  [[nodiscard]] std::int64_t non_finite() const { return nans + posinfs + neginfs; }
};

/// Like LogKeys, but with up to 65,535 digits, of which only the centre has the middle one.
template <class T>
struct LogDigits {
  using Bits = std::make_signed_t<Key<T>>;

  /// Is +0 for a centre of zero, so that adding it turns -0 into +0.
  T minus_centre;
  /// A level is `(bits of the distance - base) >> shift`, from 1 to `middle`.
  Bits base;
  int shift;
  Bits middle;

  std::uint16_t operator()(T value) const {
    const auto bits = std::bit_cast<Bits>(value + minus_centre);
    const Bits level = std::clamp<Bits>(((bits & std::numeric_limits<Bits>::max()) - base) >> shift, 1, middle);
    return static_cast<std::uint16_t>(middle + std::clamp<Bits>(bits, -level, level));
  }
};

/// Some of the digits.
struct DigitSet {
  /// A digit times each of these gives a hash in its second byte. Sets of those rule out most other digits in vectors.
  static constexpr std::array<std::int16_t, 2> factors{0x0100, 0x61c9};

  /// 1 or 0 for each digit.
  std::vector<std::uint8_t> contains;
  std::array<ByteSet, 2> hashes{};
  int size = 0;

  void insert(int digit) {
    contains[digit] = 1;
    for (std::size_t index = 0; index < hashes.size(); ++index) hashes[index].insert(digit * factors[index] >> 8);
    ++size;
  }
};

/// An order statistic to find.
template <class T>
struct Wanted {
  std::int64_t rank;
  T value;
  /// The caller's own, to know it again after sorting.
  int place;
};

template <class T>
struct Kernels {
  using Values = std::span<const T>;

  /// Converts contiguous elements, less those at `minus` unless that is null.
  void (*decode)(const void* elements, const void* minus, DType dtype, std::span<T> values);

  /// Copies the finite values to `kept`, which may be where they are, and counts the others.
  std::size_t (*keep_finite)(Values values, T* kept, Tally& tally);

  /// Finds zeros and extrema, and moments unless `centre` is null.
  void (*summarize)(Values values, const Centre* centre, Tally& tally);

  /// Copies what lies in a bracket to `kept`, counts the rest, and finds zeros, and moments unless `centre` is null.
  std::size_t (*filter)(Values values, const Centre* centre, const Filter<T>& filter, T* kept, Tally& tally);

  /// Finds order statistics among any number of values, given by ascending rank. Destroys the values, and as many at
  /// `spare`.
  void (*select)(std::span<T> values, T* spare, std::span<Wanted<T>> wanted);

  // These three take any number of values too.

  /// Copies the values to `target`, those below `pivot` first, and returns the number of those.
  std::size_t (*partition)(Values values, T pivot, T* target);

  /// Copies the values from `low` to `high` to `target`, which may be where they are, and adds those below to `below`.
  std::span<T> (*keep_between)(Values values, T low, T high, T* target, std::int64_t& below);

  std::int64_t (*count_below)(Values values, T bound);

  /// Adds to a window's counters.
  void (*count_window)(Values values, const Window& window, double* counters);

  // Each gives one number for each value, to be counted.
  void (*find_digits)(Values values, LogDigits<T> digits, std::uint16_t* found);
  void (*find_bins)(Values values, const Bins& bins, std::uint16_t* found);
  void (*find_few_bins)(Values values, const Bins& bins, std::uint8_t* found);

  /// Copies the values whose digit is in the set, and returns their number.
  std::size_t (*keep_digits)(Values values, LogDigits<T> digits, const DigitSet& set, T* kept);

  /// Counts 16-bit patterns, which need not be aligned.
  void (*count_patterns)(std::span<const std::byte> patterns, std::uint32_t* counters);

  /// What elements of `width` bytes add to a fingerprint's sum. They are an input's from number `start` on.
  std::uint64_t (*hash)(std::span<const std::byte> elements, std::size_t width, const Positions& positions,
                        std::int64_t start);
};

/// Those for the best instruction set that Highway now allows.
template <class T>
const Kernels<T>& kernels();

}  // namespace spotter::detail::statistics::cpu
