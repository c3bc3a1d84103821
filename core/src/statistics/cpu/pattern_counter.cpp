#include "statistics/cpu/pattern_counter.hpp"

#include <utility>

#include "statistics/cpu/kernels.hpp"

namespace spotter::detail::statistics::cpu {

void PatternCounter::add(std::span<const std::byte> bytes) {
  if (!std::exchange(cleared_, true)) counts_.fill(added_ = 0);
  if (added_ > INT32_MAX) {
    if (!std::exchange(has_spilled_, true)) spilled_.fill(0);
    for (std::size_t index = 0; index < patterns; ++index) spilled_[index] += std::exchange(counts_[index], 0);
    added_ = 0;
  }
  added_ += static_cast<std::uint32_t>(bytes.size() + 1) / 2;
  kernels<float>().count_patterns(bytes, counts_.data());
  if (bytes.size() % 2 == 0) return;
  ++counts_[static_cast<std::size_t>(bytes.back())];
  ++padding_;
}

bool PatternCounter::take_run(std::span<PatternCounter> counters, std::size_t first, Run& counts) {
  bool any = false;
  const auto take = [&](auto* own) {
    std::remove_pointer_t<decltype(own)> bits = 0;
    for (std::size_t index = 0; index < run_length; ++index) bits |= own[index];
    if (bits == 0) return;
    if (!std::exchange(any, true)) counts.fill(0);
    for (std::size_t index = 0; index < run_length; ++index) counts[index] += std::exchange(own[index], 0);
  };
  for (PatternCounter& counter : counters) {
    if (counter.cleared_) take(&counter.counts_[first]);
    if (counter.has_spilled_) take(&counter.spilled_[first]);
  }
  return any;
}

std::vector<std::int64_t> PatternCounter::take_patterns(std::span<PatternCounter> counters, std::size_t end) {
  std::vector<std::int64_t> counts(end + run_length);
  Run run;
  for (std::size_t first = 0; first < end; first += run_length) {
    if (take_run(counters, first, run)) std::ranges::copy(run, &counts[first]);
  }
  counts.resize(end);
  return counts;
}

std::vector<std::int64_t> PatternCounter::take_bytes(std::span<PatternCounter> counters) {
  std::vector<std::int64_t> counts(256);
  Run run;
  for (std::size_t first = 0; first < patterns; first += run_length) {
    if (!take_run(counters, first, run)) continue;
    std::int64_t total = 0;
    for (std::size_t index = 0; index < run_length; ++index) {
      counts[first % 256 + index] += run[index];
      total += run[index];
    }
    counts[first / 256] += total;
  }
  for (PatternCounter& counter : counters) counts[0] -= std::exchange(counter.padding_, 0);
  return counts;
}

}  // namespace spotter::detail::statistics::cpu
