#pragma once

// What the main pass keeps of a tensor. It gives each value a key of one byte, which never decreases with the value,
// so one vector instruction classifies four times as many values as it could as floats.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <vector>

namespace spotter::detail::statistics::cpu {

inline constexpr std::size_t most_brackets = 16;
inline constexpr std::size_t most_ties = 8;

/// Keys that grow with the logarithm of the distance from a centre, read off a float's bits. They suit normal values
/// and heavy tails alike. The values nearest to the centre have the keys -1 and 0.
struct LogKeys {
  float centre = 0;
  std::int32_t base = 0;
  int shift = 0;
  std::int16_t factor = 0;

  /// Spreads the keys over the distances from `nearest` to `farthest`.
  static LogKeys spanning(float centre, float nearest, float farthest) {
    const std::int32_t span = std::bit_cast<std::int32_t>(farthest) - std::bit_cast<std::int32_t>(nearest);
    const std::int32_t step = std::max(span / 124 + 1, 4);
    const int shift =
        step > 1 << 17 ? 16 : std::max(static_cast<int>(std::bit_width(static_cast<unsigned>(step))) - 7, 0);
    return {centre, std::max(std::bit_cast<std::int32_t>(nearest) - step, 0) >> shift << shift, shift,
            static_cast<std::int16_t>((std::int64_t{65536} << shift) / step)};
  }

  /// Whether a key depends on only the upper half of a value's bits, as it does for most real tensors.
  [[nodiscard]] bool reads_upper_half() const { return centre == 0 && shift == 16; }

  int operator()(float value) const {
    const auto bits = std::bit_cast<std::int32_t>(value - centre);
    const int steps = std::clamp(((bits & INT32_MAX) - base) >> shift, 0, INT16_MAX);
    return std::min(steps * factor >> 16, INT8_MAX) ^ (bits >> 31);
  }
};

/// A bit for each byte, laid out for a byte shuffle. Only the low 8 bits of an argument count.
struct alignas(16) ByteSet {
  std::array<std::uint8_t, 32> bits{};

  [[nodiscard]] bool contains(int byte) const { return (bits[place_of(byte)] >> (byte >> 4 & 7) & 1) != 0; }
  void insert(int byte) { bits[place_of(byte)] |= static_cast<std::uint8_t>(1 << (byte >> 4 & 7)); }
  static int place_of(int byte) { return (byte & 15) + (byte >> 3 & 16); }
};

/// The values from `low` to `high`. An infinite end is open.
struct Range {
  double low, high;
};

inline constexpr Range everything{-std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()};

/// A range of keys whose values are all kept, but for the ties.
struct Bracket {
  Range values;
  int first_key, last_key;
};

template <class T>
struct Filter {
  /// Ascending and apart.
  std::vector<Bracket> brackets{};
  /// Frequent values, which are counted instead of kept. Their keys are kept ones, and so are those of zero.
  std::vector<T> ties{};
  /// Where no LogKeys suit the data, and for doubles, a key is the number of these that the value reaches.
  std::vector<T> thresholds{};
  LogKeys log_keys{};
  ByteSet kept_keys{};

  [[nodiscard]] int key_of(T value) const {
    if (thresholds.empty()) return log_keys(static_cast<float>(value));
    return static_cast<int>(std::ranges::upper_bound(thresholds, value) - thresholds.begin());
  }
};

}  // namespace spotter::detail::statistics::cpu
