// The CPU engine beside one read of the same data. compare.py turns the times into ratios.

#include <benchmark/benchmark.h>
#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>
#include <spotter/nn/random.hpp>
#include <spotter/statistics.hpp>

#include "models.hpp"

using namespace spotter;

namespace {

using Tensors = std::vector<TensorView>;

constexpr std::int64_t ten_million = 10'000'000;

/// The compiler makes this one vector load and one addition for each cache line.
__attribute__((target_clones("avx512f", "avx2", "default"))) std::uint32_t read_once(const std::uint32_t* words,
                                                                                     std::int64_t count) {
  constexpr std::int64_t step = 64;
  std::uint32_t sums[step] = {};
  for (std::int64_t start = 0; start + step <= count; start += step) {
    for (std::int64_t lane = 0; lane < step; ++lane) sums[lane] += words[start + lane];
  }
  return std::reduce(sums, sums + step);
}

Tensor normal(std::int64_t size) {
  static nn::Random random{1};
  return random.normal({size});
}

Tensor shaped(float (*formula)(float normal, float uniform, std::int64_t index)) {
  Tensor tensor = normal(ten_million);
  const Tensor uniform = nn::Random{2}.uniform({ten_million});
  float* const values = tensor.data<float>();
  for (std::int64_t i = 0; i < ten_million; ++i) values[i] = formula(values[i], uniform.data<float>()[i], i);
  return tensor;
}

/// Cuts off the bits that the type lacks.
Tensor halved(const TensorView& floats, DType dtype) {
  Tensor tensor = Tensor::empty(floats.shape(), dtype);
  for (std::int64_t i = 0; i < floats.size(); ++i) {
    const float value = floats.data<float>()[i];
    const auto bits = std::bit_cast<std::uint32_t>(dtype == DType::float16 ? value * 0x1p-112F : value);
    const std::uint32_t half = dtype == DType::float16 ? (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff) : bits >> 16;
    static_cast<std::uint16_t*>(tensor.data())[i] = static_cast<std::uint16_t>(half);
  }
  return tensor;
}

const std::map<std::string, float (*)(float, float, std::int64_t)> distributions = {
    {"normal", [](float x, float, std::int64_t) { return x; }},
    {"heavy tails", [](float x, float u, std::int64_t) { return x / (u + 1e-7F); }},
    {"50% zeros", [](float x, float u, std::int64_t) { return u < 0.5F ? 0 : x; }},
    {"95% zeros", [](float x, float u, std::int64_t) { return u < 0.95F ? 0 : x; }},
    {"constant", [](float, float, std::int64_t) { return 0.1F; }},
    {"few values", [](float x, float, std::int64_t) { return std::round(x); }},
    {"sorted", [](float, float, std::int64_t i) { return static_cast<float>(i); }},
    {"periodic", [](float, float, std::int64_t i) { return static_cast<float>(i % 1024); }},
    {"bimodal", [](float x, float u, std::int64_t) { return (u < 0.5F ? -5.0F : 5.0F) + x / 100; }},
    {"some NaN", [](float x, float u, std::int64_t) { return u < 0.001F ? NAN : x; }},
};

/// Made on first use, so that a filtered run is quick.
const Tensors& data(const std::string& name) {
  static std::map<std::string, Tensors> made;
  Tensors& tensors = made[name];
  if (!tensors.empty()) return tensors;
  if (distributions.contains(name)) {
    tensors = {shaped(distributions.at(name))};
  } else if (name == "gpt2 bfloat16" || name == "gpt2 float16") {
    for (const TensorView& floats : data("gpt2"))
      tensors.push_back(halved(floats, name == "gpt2 float16" ? DType::float16 : DType::bfloat16));
  } else if (name == "huge") {
    tensors = {*std::ranges::max_element(data("gpt2"), {}, &TensorView::size)};
  } else {
    for (const std::int64_t size : sizes_of(name)) tensors.push_back(normal(size));
  }
  return tensors;
}

void add(const std::string& name, const std::string& input, const std::function<void(const Tensors&)>& work) {
  benchmark::RegisterBenchmark((input + "/" + name).c_str(),
                               [=](benchmark::State& state) {
                                 const Tensors& tensors = data(input);
                                 work(tensors);
                                 for ([[maybe_unused]] const auto repeat : state) work(tensors);
                                 for (const TensorView& tensor : tensors)
                                   state.counters["elements"].value += static_cast<double>(tensor.size());
                               })
      ->Unit(benchmark::kMillisecond)
      ->UseRealTime()
      ->MinTime(0.05);
}

void add_read(const std::string& input) {
  add("read", input, [](const Tensors& tensors) {
    for (const TensorView& tensor : tensors)
      benchmark::DoNotOptimize(read_once(static_cast<std::uint32_t*>(tensor.data()), tensor.size()));
  });
}

struct Variant {
  int threads = 1;
  std::int64_t targets = 0;
  StatisticsOptions options{};
};

void add_engine(const std::string& name, const std::string& input, const Variant& variant = {}) {
  add(name, input,
      [variant, engine = std::make_shared<StatisticsEngine>(EngineOptions{variant.threads})](const Tensors& tensors) {
        hwy::SetSupportedTargetsForTest(variant.targets);
        benchmark::DoNotOptimize(engine->compute(tensors, variant.options).to_host());
      });
}

}  // namespace

int main(int argc, char** argv) {
  for (const char* input : {"gpt2", "resnet50", "huge"}) {
    add_read(input);
    add_engine("default", input);
    add_engine("two threads", input, {.threads = 2});
#if HWY_ARCH_X86
    if ((hwy::SupportedTargets() & HWY_AVX3) != 0) add_engine("avx2", input, {.targets = HWY_AVX2});
#endif
  }
  for (const char* input : {"gpt2 bfloat16", "gpt2 float16"}) add_engine("default", input);
  for (const auto& [input, formula] : distributions) add_engine("default", input);

  std::vector<double> every_percent(101);
  std::iota(every_percent.begin(), every_percent.end(), 0);
  add_engine("absmax", "gpt2", {.options = {.statistics = {Statistic::absmax}}});
  add_engine("moments", "gpt2", {.options = {.statistics = {Statistic::mean, Statistic::std, Statistic::l2}}});
  add_engine("median", "gpt2", {.options = {.statistics = {Statistic::percentiles}, .percentiles = {50}}});
  add_engine("101 percentiles", "gpt2", {.options = {.percentiles = every_percent}});
  add_engine("histogram", "gpt2", {.options = {.statistics = {Statistic::histogram}}});

  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::AddCustomContext("instruction set", hwy::TargetName(hwy::SupportedTargets() & -hwy::SupportedTargets()));
  benchmark::RunSpecifiedBenchmarks();
}
