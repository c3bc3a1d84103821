// What a statistics call asks of the GPU. Each case also checks its results against a sort.

#include <fmt/format.h>

#include <cmath>
#include <iostream>
#include <map>

#include "statistics/cuda/work.hpp"
#include "statistics/reference/reference.hpp"
#include "statistics/sampling.hpp"
#include "support/held_stream.hpp"

using namespace spotter;
using test::draw;
using test::encode;

namespace {

struct Cost {
  /// Bytes read and written over the input's, and instructions for each element.
  double traffic, instructions, launches;
};

/// Of a run of tensors that start at one address, only the last is sorted.
Cost cost_of(const std::vector<TensorView>& tensors, const StatisticsOptions& options = {}) {
  const auto totals = [] {
    Stream{test::device()}.synchronize();
    const auto total = [](const char* name) { return static_cast<double>(*test::cuda_counter(name)); };
    return Cost{total("global_bytes_read") + total("global_bytes_written"), 32 * total("warp_instructions"),
                total("launches")};
  };
  const Cost before = totals();
  const std::vector<TensorStatistics> results = StatisticsEngine{}.compute(tensors, options).to_host();
  const Cost after = totals();
  double bytes = 0;
  double elements = 0;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    bytes += static_cast<double>(tensors[index].bytes());
    elements += static_cast<double>(tensors[index].size());
    if (index + 1 < tensors.size() && tensors[index].data() == tensors[index + 1].data()) continue;
    test::check_against_sort(results[index], tensors[index].to_host(), options);
  }
  return {(after.traffic - before.traffic) / bytes, (after.instructions - before.instructions) / elements,
          after.launches - before.launches};
}

void check_cost(const std::string& name, const std::vector<TensorView>& tensors, double traffic, double instructions) {
  CAPTURE(name, name_of(tensors[0].dtype()), tensors[0].size());
  const Cost cost = cost_of(tensors);
  std::cout << fmt::format("{}, {} x {} {}: traffic {:.2f} x the input, {:.1f} instructions an element, {} launches\n",
                           name, tensors.size(), tensors[0].size(), name_of(tensors[0].dtype()), cost.traffic,
                           cost.instructions, cost.launches);
  CHECK(cost.traffic <= traffic);
  CHECK(cost.instructions <= instructions);
}

/// The bound for any large tensor at the default percentiles.
void check_no_cliff(const std::string& name, const std::vector<double>& values, DType dtype) {
  check_cost(name, {encode(values, dtype)}, 4, 150);
}

/// Normal values, of which `step`, 2 `step` and so on up to all are one value.
void sweep(double tie, double step, std::int64_t size, DType dtype) {
  test::Random random{1};
  const std::vector<double> normal = draw("normal", size, random);
  std::uniform_real_distribution<double> uniform;
  for (int steps = 1; steps * step <= 1; ++steps) {
    std::vector<double> values = normal;
    for (double& value : values) value = uniform(random) < steps * step ? tie : value;
    check_no_cliff(fmt::format("{:.2f}% are {}", 100 * steps * step, tie), values, dtype);
  }
}

/// Makes the values that a GPU samples so large that it keeps none of those which it needs.
std::vector<double> misleading(std::vector<double> values) {
  const int samples = detail::statistics::gpu::sample_size(std::ssize(values));
  const detail::statistics::Strata strata{std::ssize(values), samples, 1};
  for (int index = 0; index < samples; ++index) values[strata.position(index)] = 20 + index * 1e-3;
  return values;
}

constexpr std::int64_t matrix = 768 * 3072;
constexpr std::int64_t large = 600'000;

}  // namespace

TEST_CASE("a large tensor is read about once", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  test::Random random{1};
  const std::vector<double> values = draw("normal", matrix, random);
  check_cost("normal", {encode(values, DType::float32)}, 1.3, 45);
  for (const DType dtype : {DType::bfloat16, DType::float16}) check_cost("normal", {encode(values, dtype)}, 1.2, 20);
  for (const DType dtype : {DType::float8_e4m3, DType::int8}) check_cost("normal", {encode(values, dtype)}, 1.05, 5);
}

TEST_CASE("the kurtosis and the fingerprint add no launch or read, and few instructions", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  test::Random random{7};
  const std::vector<double> values = draw("normal", 768 * 768, random);
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float8_e4m3}) {
    // A matrix and its bias.
    const Tensor weight = encode(values, dtype);
    const std::vector<TensorView> tensors{weight, weight.rows(768, 2 * 768)};
    const Cost usual = cost_of(tensors);
    for (const Statistic extra : {Statistic::kurtosis, Statistic::fingerprint}) {
      StatisticsOptions options;
      options.statistics.push_back(extra);
      const Cost cost = cost_of(tensors, options);
      std::cout << fmt::format("{} of {}: {:.3f} x the defaults' traffic, {:.2f} x their {:.1f} instructions\n",
                               name_of(extra), name_of(dtype), cost.traffic / usual.traffic,
                               cost.instructions / usual.instructions, usual.instructions);
      CHECK(cost.launches == usual.launches);
      CHECK(cost.traffic <= 1.02 * usual.traffic);
      CHECK(cost.instructions <= 1.3 * usual.instructions);
    }
  }
}

TEST_CASE("no share of zeros or ties makes a cliff", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  sweep(0, 0.2, large, DType::float32);
  sweep(1.003, 0.14, large, DType::float32);
  sweep(1.003, 0.33, large, DType::float64);
  sweep(0, 0.5, large, DType::float16);
}

TEST_CASE("no share of zeros or ties makes a cliff, in fine steps", "[.][sweep]") {
  if (!test::has_cuda_counters()) return;
  for (const double tie : {0.0, 1.003}) {
    sweep(tie, 0.005, large, DType::float32);
    for (const DType dtype : {DType::float64, DType::bfloat16, DType::float8_e4m3}) sweep(tie, 0.025, large, dtype);
  }
}

TEST_CASE("no distribution makes a cliff", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  test::Random random{2};
  for (const std::string& distribution : test::distributions) {
    const std::vector<double> values = draw(distribution, large, random);
    for (const DType dtype : {DType::float32, DType::float16}) check_no_cliff(distribution, values, dtype);
    // Float64 below the normal range of float32 shares two cells, and so takes more rounds.
    check_cost(distribution, {encode(values, DType::float64)}, 4, distribution == "denormal" ? 160 : 150);
  }
}

TEST_CASE("a sample that misleads costs at most two more reads", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  test::Random random{3};
  for (const char* distribution : {"normal", "bimodal", "few values", "periodic"}) {
    const std::vector<double> values = misleading(draw(distribution, large, random));
    for (const DType dtype : {DType::float32, DType::float64, DType::int32})
      check_no_cliff(distribution, values, dtype);
  }
  // The miss is real: the tensor is read again.
  CHECK(cost_of({encode(misleading(draw("normal", matrix / 2, random)), DType::float32)}).traffic > 2);
}

TEST_CASE("hundreds of small tensors are read at most four times", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  test::Random random{4};
  const auto check_copies = [&](const char* distribution, int copies, int size, DType dtype) {
    const Tensor tensor = encode(draw(distribution, size, random), dtype);
    check_cost(distribution, std::vector<TensorView>(copies, tensor), 4, INFINITY);
  };
  check_copies("normal", 600, 768, DType::bfloat16);
  check_copies("normal", 600, 8200, DType::float32);
  // A tensor's cost does not depend on the others', so one stands for many.
  for (const int size : {4096, 4097, 8193, 32'769, 65'536, 65'537, 131'073}) {
    for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::int8}) {
      check_copies("normal", 1, size, dtype);
      check_copies("bimodal", 1, size, dtype);
    }
  }
}

TEST_CASE("the launches do not depend on the number of tensors, and are at most 16", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  test::Random random{5};
  std::vector<TensorView> tensors;
  for (const DType dtype : {DType::int8, DType::bfloat16, DType::float64, DType::float32}) {
    tensors.push_back(encode(draw("normal", 140'000, random), dtype));
  }
  StatisticsOptions options = test::everything();
  const double launches = cost_of(tensors, options).launches;
  CHECK(launches <= 16);
  tensors.resize(1000, tensors.back().rows(0, 20));
  CHECK(cost_of(tensors, options).launches == launches);
  tensors.erase(tensors.begin() + 4, tensors.end());
  for (int index = 0; index < 1000; ++index) options.percentiles.push_back(index / 10.0);
  CHECK(cost_of(tensors, options).launches <= 16);
}

TEST_CASE("a warm call neither waits nor allocates, and copies back only its results", "[cuda]") {
  test::Random random{6};
  const std::vector<double> values = draw("normal", 140'000, random);
  const std::vector<TensorView> tensors{encode(values, DType::float32), encode(values, DType::bfloat16)};
  StatisticsOptions options;
  if (GENERATE(false, true))
    options.statistics.insert(options.statistics.end(), {Statistic::kurtosis, Statistic::fingerprint});
  StatisticsEngine engine;
  const std::vector<double> expected = engine.compute(tensors, options)[Statistic::percentiles].to_host();
  std::map<const char*, std::optional<std::int64_t>> before;
  for (const char* name : {"host_syncs", "malloc_calls", "malloc_async_calls", "malloc_host_calls", "h2d_copies"}) {
    before[name] = test::cuda_counter(name);
  }
  const std::int64_t copied = test::cuda_counter("d2h_bytes").value_or(0);
  const std::size_t free = test::free_gpu_bytes();

  test::HeldStream held;
  const Value percentiles = engine.compute(tensors, options)[Statistic::percentiles];
  CHECK(!percentiles.ready());
  for (const auto& [name, count] : before) {
    CAPTURE(name);
    CHECK(test::cuda_counter(name) == count);
  }
  CHECK(held.release());
  CHECK(test::free_gpu_bytes() == free);
  CHECK(percentiles.to_host() == expected);
  CHECK(test::cuda_counter("d2h_bytes").value_or(0) - copied < 1000);
}

TEST_CASE("a held stream shows a wait, and free memory an allocation", "[cuda]") {
  const std::size_t free = test::free_gpu_bytes();
  const Tensor tensor = Tensor::empty({200'000'000}, DType::uint8, test::device());
  CHECK(test::free_gpu_bytes() < free);
  test::HeldStream held{test::device(), std::chrono::milliseconds{20}};
  tensor.stream().synchronize();
  CHECK(!held.release());
}
