// Times the CPU engine, one call for each line of input: "TENSORS;CASE", where TENSORS is a .safetensors file or the
// name of a distribution. It answers with milliseconds. compare.py runs it twice, built on this code and on the last
// release, and has the two take turns.

#include <hwy/targets.h>

#include <chrono>
#include <ctime>
#include <iostream>
#include <numeric>
#include <spotter/statistics.hpp>
#if __has_include(<spotter/statistics/channels.hpp>)
#include <spotter/statistics/channels.hpp>
#endif

#include "tensors.hpp"

using namespace spotter;

namespace {

/// The compiler makes this one vector load and one addition for each cache line.
__attribute__((target_clones("avx512f", "avx2", "default"))) std::uint32_t read_once(const std::uint32_t* words,
                                                                                     std::size_t count) {
  constexpr std::size_t step = 64;
  std::uint32_t sums[step] = {};
  for (std::size_t start = 0; start + step <= count; start += step) {
    for (std::size_t lane = 0; lane < step; ++lane) sums[lane] += words[start + lane];
  }
  return std::reduce(sums, sums + step);
}

struct Case {
  StatisticsOptions options{};
  int threads = 1;
  /// Highway's instruction sets; 0 is all.
  std::int64_t targets = 0;
  /// If not 0, each tensor is viewed as rows of this many elements, with a gap of one after each.
  std::int64_t row = 0;
};

std::vector<double> evenly_spaced(int count) {
  std::vector<double> percentiles(count);
  for (int index = 0; index < count; ++index) percentiles[index] = 100.0 * index / (count - 1);
  return percentiles;
}

StatisticsOptions default_and(Statistic statistic) {
  StatisticsOptions options;
  options.statistics.push_back(statistic);
  return options;
}

std::map<std::string, Case> all_cases() {
  // By number, since the last release has no enumerators for them.
  constexpr auto kurtosis = static_cast<Statistic>(16);
  constexpr auto fingerprint = static_cast<Statistic>(17);
  return {{"default", {}},
          {"two threads", {.threads = 2}},
          {"AVX2 only", {.targets = hwy::SupportedTargets() & ~(HWY_AVX2 - 1)}},
          {"absmax", {{.statistics = {Statistic::absmax}}}},
          {"moments", {{.statistics = {Statistic::mean, Statistic::std, Statistic::l2}}}},
          {"median", {{.statistics = {Statistic::percentiles}, .percentiles = {50}}}},
          {"11 percentiles", {{.percentiles = evenly_spaced(11)}}},
          {"101 percentiles", {{.percentiles = evenly_spaced(101)}}},
          {"histogram", {{.statistics = {Statistic::histogram}}}},
          {"default and histogram", {default_and(Statistic::histogram)}},
          {"default and kurtosis", {default_and(kurtosis)}},
          {"default and fingerprint", {default_and(fingerprint)}},
          {"rows of 2", {.row = 2}},
          {"rows of 3", {.row = 3}}};
}

Tensors in_rows(Tensors tensors, std::int64_t row) {
  for (TensorView& tensor : tensors) {
    tensor = {tensor.data(), tensor.dtype(), {tensor.size() / (row + 1), row}, {}, {.strides = Shape{row + 1, 1}}};
  }
  return tensors;
}

/// Along the first dimension, as for a parameter, or along the last, as for a transformer's output.
void summarize_all_channels([[maybe_unused]] const Tensors& tensors, [[maybe_unused]] bool last) {
#if __has_include(<spotter/statistics/channels.hpp>)
  std::vector<ChannelTensor> all;
  for (const TensorView& tensor : tensors) {
    const std::int64_t rows = tensor.shape()[0];
    all.push_back({{tensor.reshape({rows, tensor.size() / rows})}, last ? 1U : 0U});
  }
  Communicator alone;
  for (const Value& channels : measure_channels(alone, all, {.threads = 1})) summarize_channels(channels.to_host());
#endif
}

/// One thread's time leaves out the moments when a neighbour had its core.
double milliseconds(int threads) {
  timespec now{};
  clock_gettime(threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &now);
  return 1e3 * static_cast<double>(now.tv_sec) + 1e-6 * static_cast<double>(now.tv_nsec);
}

}  // namespace

int main() {
  const std::map<std::string, Case> cases = all_cases();
  std::map<std::string, Tensors> loaded;
  std::map<int, StatisticsEngine> engines;
  std::cout << hwy::TargetName(hwy::SupportedTargets() & -hwy::SupportedTargets()) << std::endl;
  for (std::string source, name; std::getline(std::cin, source, ';') && std::getline(std::cin, name);) {
    Tensors& whole = loaded[source];
    if (whole.empty())
      whole = source.ends_with(".safetensors") ? read_real_tensors(source, true) : draw_hard_tensor(source);
    const Case& chosen = cases.at(name == "read" || name.starts_with("channels") ? "default" : name);
    const Tensors tensors = chosen.row > 0 ? in_rows(whole, chosen.row) : whole;
    StatisticsEngine& engine = engines.try_emplace(chosen.threads, EngineOptions{chosen.threads}).first->second;
    hwy::SetSupportedTargetsForTest(chosen.targets);

    const double start = milliseconds(chosen.threads);
    if (name == "read") {
      [[maybe_unused]] volatile std::uint32_t sum = 0;
      for (const TensorView& tensor : tensors)
        sum = read_once(static_cast<std::uint32_t*>(tensor.data()), tensor.bytes() / 4);
    } else if (name.starts_with("channels")) {
      summarize_all_channels(tensors, name == "channels by column");
    } else {
      static_cast<void>(engine.compute(tensors, chosen.options).to_host());
    }
    std::cout << milliseconds(chosen.threads) - start << std::endl;
  }
}
