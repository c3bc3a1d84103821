#pragma once

// Exact counts of 16-bit patterns or of bytes: the elements of a narrow type, or the digits or bins of a wider one.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace spotter::detail::statistics::cpu {

/// One thread's counters. Whoever reads them leaves them at zero for the next tensor.
class PatternCounter {
 public:
  static constexpr std::size_t patterns = 65536;
  /// Counts are taken in runs of this many patterns, so that empty stretches cost little.
  static constexpr std::size_t run_length = 32;
  using Run = std::array<double, run_length>;

  /// For memory that may hold anything. The first add() clears it.
  void forget() { cleared_ = has_spilled_ = false, padding_ = 0; }

  /// Counts two bytes at a time, as one pattern.
  void add(std::span<const std::byte> bytes);

  /// The counts of the run that starts at `first`. False, with `counts` untouched, if all are zero.
  static bool read_run(std::span<const PatternCounter> counters, std::size_t first, Run& counts);
  static void clear_run(std::span<PatternCounter> counters, std::size_t first);

  /// Reads and clears the counts of the patterns below `end`. There are no others.
  static std::vector<double> take_patterns(std::span<PatternCounter> counters, std::size_t end);

  /// Reads and clears the count of each of the 256 bytes.
  static std::vector<double> take_bytes(std::span<PatternCounter> counters);

 private:
  alignas(64) std::array<std::uint32_t, patterns> counts_;
  /// Takes over the counts before 31 bits can overflow. It is not touched until then.
  std::array<std::int64_t, patterns> spilled_;
  /// No count is greater.
  std::uint32_t added_;
  /// The zeros that were paired with an odd last byte.
  int padding_;
  bool cleared_, has_spilled_;
};

}  // namespace spotter::detail::statistics::cpu
