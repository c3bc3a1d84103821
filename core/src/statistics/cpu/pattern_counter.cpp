#include "statistics/cpu/pattern_counter.hpp"

#include <numeric>
#include <utility>

#include "statistics/cpu/kernels.hpp"

namespace spotter::detail::statistics::cpu {

void PatternCounter::add(std::span<const std::byte> bytes) {
  if (!std::exchange(cleared_, true)) counts_.fill(added_ = 0);
  if (added_ > INT32_MAX / 2) {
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

bool PatternCounter::read_run(std::span<const PatternCounter> counters, std::size_t first, Run& counts) {
  bool any = false;
  const auto add = [&]<class Count>(const Count* own) {
    Count bits = 0;
    for (std::size_t index = 0; index < run_length; ++index) bits |= own[index];
    if (bits == 0) return;
    const auto at = [&](std::size_t index) {
      return static_cast<double>(static_cast<std::make_signed_t<Count>>(own[index]));
    };
    if (std::exchange(any, true)) {
      for (std::size_t index = 0; index < run_length; ++index) counts[index] += at(index);
    } else {
      for (std::size_t index = 0; index < run_length; ++index) counts[index] = at(index);
    }
  };
  for (const PatternCounter& counter : counters) {
    if (counter.cleared_) add(&counter.counts_[first]);
    if (counter.has_spilled_) add(&counter.spilled_[first]);
  }
  return any;
}

void PatternCounter::clear_run(std::span<PatternCounter> counters, std::size_t first) {
  for (PatternCounter& counter : counters) {
    std::fill_n(&counter.counts_[first], run_length, 0);
    if (counter.has_spilled_) std::fill_n(&counter.spilled_[first], run_length, 0);
  }
}

std::vector<double> PatternCounter::take_patterns(std::span<PatternCounter> counters, std::size_t end) {
  std::vector<double> counts(end + run_length);
  Run run;
  for (std::size_t first = 0; first < end; first += run_length) {
    if (!read_run(counters, first, run)) continue;
    clear_run(counters, first);
    std::ranges::copy(run, &counts[first]);
  }
  counts.resize(end);
  return counts;
}

std::vector<double> PatternCounter::take_bytes(std::span<PatternCounter> counters) {
  std::vector<double> counts(256);
  Run run;
  for (std::size_t first = 0; first < patterns; first += run_length) {
    if (!read_run(counters, first, run)) continue;
    clear_run(counters, first);
    for (std::size_t index = 0; index < run_length; ++index) counts[first % 256 + index] += run[index];
    counts[first / 256] += std::reduce(run.begin(), run.end());
  }
  for (PatternCounter& counter : counters) counts[0] -= std::exchange(counter.padding_, 0);
  return counts;
}

}  // namespace spotter::detail::statistics::cpu
