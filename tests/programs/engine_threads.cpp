// engine_threads: two threads compute statistics on the engine's thread pool at once, and two more read one result.
// It fails unless every result is that of a single thread.

#include <future>
#include <random>
#include <spotter/statistics.hpp>

using namespace spotter;

int main() {
  std::mt19937 random{1};
  std::normal_distribution<float> normal;
  std::vector<float> values(3'000'000);
  for (float& value : values) value = normal(random);
  const TensorView large{values};
  // Threads share a large tensor, and take small ones whole. Narrow types and gaps have paths of their own.
  std::vector<TensorView> tensors{large,
                                  {values.data(), DType::bfloat16, {3'000'000}},
                                  {values.data(), DType::int8, {3'000'000}},
                                  {values.data(), DType::float32, {1'000'000}, {}, {.strides = Shape{3}}}};
  for (std::int64_t size = 1; size < 200'000; size += size / 2 + 1) tensors.push_back(large.rows(0, size));

  const auto percentiles = [&](int threads) {
    return StatisticsEngine{{.threads = threads}}.compute(
        tensors, {{Statistic::mean, Statistic::percentiles, Statistic::histogram}})[Statistic::percentiles];
  };
  const std::vector<double> expected = percentiles(1).to_host();
  const auto agrees = [&] {
    const Value found = percentiles(4);
    auto other_reader = std::async(std::launch::async, [&] { return found.to_host(); });
    return found.to_host() == expected && other_reader.get() == expected;
  };
  auto other = std::async(std::launch::async, agrees);
  return agrees() && other.get() ? 0 : 1;
}
