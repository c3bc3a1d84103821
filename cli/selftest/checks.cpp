// The sizes and values are chosen to reach each of a GPU's methods, which docs/statistics.md describes.

#include "selftest/checks.hpp"

#include <fmt/format.h>

#include <array>
#include <spotter/statistics.hpp>
#include <spotter/statistics/channels.hpp>

#include "runtime/thread_ranks.hpp"
#include "selftest/samples.hpp"

namespace spotter::cli {
namespace {

using enum Values;

/// Just more than one block measures by itself.
std::int64_t large(DType dtype) {
  return size_of(dtype) == 1 ? 10'000 : 270'000 / static_cast<std::int64_t>(size_of(dtype));
}

StatisticsOptions everything() {
  StatisticsOptions options;
  options.statistics.insert(options.statistics.end(),
                            {Statistic::histogram, Statistic::exponents, Statistic::kurtosis, Statistic::fingerprint});
  return options;
}

/// Elements of `all`, from the one at `first`.
TensorView strided(const Tensor& all, std::int64_t first, const Shape& shape, const Shape& strides) {
  return {
      all.rows(first, first + 1).data(), all.dtype(), shape, all.stream(), {strides, std::make_shared<Tensor>(all)}};
}

struct Named {
  std::string name;
  TensorView values;
  std::optional<TensorView> minus{};
};

Results measure(const std::vector<Named>& named, const StatisticsOptions& options = everything()) {
  std::vector<RankTensor> tensors;
  std::vector<std::string> names;
  for (const auto& [name, values, minus] : named) {
    tensors.push_back({.values = values, .minus = minus});
    names.push_back(name);
  }
  Communicator alone;
  return results_of(StatisticsEngine{}.compute(alone, tensors, options), names);
}

Results small_tensors(DType dtype, const Stream& stream) {
  return measure({{"an empty tensor", sample(bell, dtype, 0, stream)},
                  {"a scalar", sample(bell, dtype, 1, stream).reshape({})},
                  {"300 random bit patterns", sample(bits, dtype, 300, stream)},
                  {"5,000 values", sample(damaged, dtype, 5000, stream)}});
}

Results large_tensors(DType dtype, const Stream& stream) {
  return measure({{"unaligned values", sample(damaged, dtype, large(dtype), stream).rows(1, large(dtype))},
                  {"random bit patterns", sample(bits, dtype, large(dtype), stream)}});
}

Results close_values(DType dtype, const Stream& stream) {
  return measure({{"ties", sample(ties, dtype, large(dtype), stream)},
                  {"values far from zero", sample(crowded, dtype, large(dtype), stream)}},
                 {});
}

Results many_percentiles(DType dtype, const Stream& stream) {
  StatisticsOptions options{.statistics = {Statistic::absmax, Statistic::percentiles}, .percentiles = {}};
  for (int percentile = 0; percentile <= 100; percentile += 5) options.percentiles.push_back(percentile);
  return measure({{"a large tensor", sample(bell, dtype, large(dtype), stream)}}, options);
}

Results strided_tensors(DType dtype, const Stream& stream) {
  const Tensor all = sample(damaged, dtype, large(dtype), stream);
  const std::int64_t rows = all.size() / 100;
  return measure({{"a transposed tensor with gaps", strided(all, 0, {99, rows}, {1, 100})},
                  {"a reversed tensor", strided(all, 900, {300}, {-3})},
                  {"a broadcast tensor", strided(all, 0, {5, 40}, {0, 1})}});
}

Results differences(DType dtype, const Stream& stream) {
  const Tensor a = sample(damaged, dtype, large(dtype), stream), b = sample(ties, dtype, large(dtype), stream);
  return measure({{"a large difference", a, b},
                  {"an unaligned difference", a.rows(1, 301), b.rows(2, 302)},
                  {"a stored difference", difference(a.rows(0, 300), b.rows(0, 300))}});
}

Results channels(DType dtype, const Stream& stream) {
  const Tensor all = sample(damaged, dtype, 9600, stream);
  const std::vector<std::pair<std::string_view, ChannelTensor>> named{
      {"rows", {{all.reshape({2, 4800})}, 0}},
      {"columns", {{all.reshape({600, 16})}, 1}},
      {"feature maps", {{all.reshape({20, 12, 40})}, 1}},
      {"strided rows", {{strided(all, 1, {7, 50}, {3, 21})}, 0}},
      {"a difference's rows", {{all.rows(0, 800).reshape({4, 200}), false, all.rows(800, 1600).reshape({4, 200})}, 0}}};
  Results results;
  Communicator alone;
  for (const auto& [name, tensor] : named) {
    const std::vector<double> table = measure_channels(alone, {tensor})[0].to_host();
    const std::int64_t count = std::ssize(table) / 3;
    for (auto first = table.begin(); const std::string_view row : {"absmax", "rms", "non-finite values"}) {
      results.push_back({fmt::format("{} of {}", row, name), {first, first + count}, row == "rms" ? sum_tolerance : 0});
      first += count;
    }
  }
  results.push_back({"values from -1 to 1 in columns", count_within(all.reshape({600, 16}), -1, 1, 1).to_host()});
  return results;
}

Results shards(DType dtype, const Stream& stream) {
  const Tensor all = sample(damaged, dtype, 1500, stream);
  const auto on_rank = [&](const detail::runtime::Rank& ranks) {
    const RankTensor own{ranks->rank() == 0 ? all.rows(0, 501) : all.rows(501, all.size()), true};
    return results_of(StatisticsEngine{}.compute(*ranks, {own}, everything()), {"two shards"});
  };
  return detail::runtime::on_ranks(2, on_rank).front();
}

Results plans(DType dtype, const Stream& stream) {
  const Tensor tensor = sample(ties, dtype, 300, stream);
  const Stream other = Stream::create(stream.device());
  StatisticsPlan plan{{tensor}};
  plan.run();
  tensor.copy_from(sample(damaged, dtype, tensor.size(), {}));
  plan.run(other);
  return results_of(plan.results(), {"a tensor that has changed"});
}

constexpr std::array checks{Check{"small tensors", small_tensors},
                            Check{"large tensors", large_tensors},
                            Check{"close values", close_values},
                            Check{"many percentiles", many_percentiles},
                            Check{"strided tensors", strided_tensors},
                            Check{"differences", differences},
                            Check{"channels", channels},
                            Check{"shards", shards},
                            Check{"plans", plans}};

}  // namespace

std::span<const Check> all_checks() { return checks; }

}  // namespace spotter::cli
