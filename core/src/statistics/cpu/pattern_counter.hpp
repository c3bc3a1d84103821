#pragma once

// Exact counts of 16-bit patterns or of bytes: the elements of a narrow type, or the digits or bins of a wider one.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace spotter::detail::statistics::cpu {

/// One thread's counters. Taking the counts leaves them at zero for the next tensor.
class PatternCounter {
 public:
  static constexpr std::size_t patterns = 65536;
  /// Counts are taken in runs of this many patterns, so that empty stretches cost little.
  static constexpr std::size_t run_length = 32;
  using Run = std::array<std::int64_t, run_length>;

  /// For memory that may hold anything. The first add() clears it.
  void forget() { cleared_ = has_spilled_ = false, padding_ = 0; }

  /// Counts two bytes at a time, as one pattern.
  void add(std::span<const std::byte> bytes);

  /// Moves the counts of the run that starts at `first` into `counts`. False, with `counts` untouched, if all are zero.
  static bool take_run(std::span<PatternCounter> counters, std::size_t first, Run& counts);

  /// The counts of the patterns below `end`. There are no others.
  static std::vector<std::int64_t> take_patterns(std::span<PatternCounter> counters, std::size_t end);

  /// The count of each of the 256 bytes.
  static std::vector<std::int64_t> take_bytes(std::span<PatternCounter> counters);

 private:
  alignas(64) std::array<std::uint32_t, patterns> counts_;
  /// Takes over the counts before 32 bits can overflow. It is not touched until then.
  std::array<std::int64_t, patterns> spilled_;
  /// No count is greater.
  std::uint32_t added_;
  /// The zeros that were paired with an odd last byte.
  int padding_;
  bool cleared_, has_spilled_;
};

}  // namespace spotter::detail::statistics::cpu
