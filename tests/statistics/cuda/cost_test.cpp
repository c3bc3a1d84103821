// What a statistics call asks of the GPU.

#include <cuda_runtime.h>

#include <iostream>
#include <map>
#include <random>
#include <spotter/statistics.hpp>

#include "support/test.hpp"

using namespace spotter;

namespace {

Tensor normal(std::int64_t size, const Stream& stream) {
  std::mt19937 random{1};
  std::normal_distribution<float> distribution;
  std::vector<float> values(size);
  for (float& value : values) value = distribution(random);
  return Tensor::from(values, {size}, stream);
}

/// The growth of each of the runtime's counters over a warm call.
std::map<std::string, double> cost_of(const std::vector<TensorView>& tensors) {
  StatisticsEngine engine;
  engine.compute(tensors)[Statistic::mean].wait();
  std::map<std::string, double> cost;
  const auto add = [&](std::initializer_list<const char*> names, double sign) {
    for (const char* name : names) cost[name] += sign * static_cast<double>(*test::cuda_counter(name));
  };
  const auto work = {"launches",  "warp_instructions", "global_load_sectors", "global_bytes_written",
                     "d2h_bytes", "h2d_copies"};
  const auto calls = {"host_syncs", "malloc_calls", "malloc_async_calls", "malloc_host_calls"};
  add(work, -1);
  add(calls, -1);
  const Statistics statistics = engine.compute(tensors);
  add(calls, 1);
  statistics[Statistic::mean].wait();
  add(work, 1);
  return cost;
}

}  // namespace

TEST_CASE("a large tensor is read about once, with no wait and no allocation", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  constexpr int size = 4 << 20;
  std::map<std::string, double> cost = cost_of({normal(size, test::device())});
  const double traffic = (32 * cost["global_load_sectors"] + cost["global_bytes_written"]) / (4.0 * size);
  const double instructions = 32 * cost["warp_instructions"] / size;
  std::cout << "traffic " << traffic << " x the input, " << instructions << " instructions an element, "
            << cost["launches"] << " launches\n";
  CHECK(traffic <= 1.6);
  CHECK(instructions <= 80);
  CHECK(cost["d2h_bytes"] < 1000);
  for (const char* name : {"host_syncs", "malloc_calls", "malloc_async_calls", "malloc_host_calls", "h2d_copies"}) {
    CAPTURE(name);
    CHECK(cost[name] == 0);
  }
}

TEST_CASE("the launches do not depend on the number of tensors", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  const Tensor large = normal(50'000, test::device());
  std::vector<TensorView> tensors(10, large);
  std::map<std::string, double> few = cost_of(tensors);
  tensors.resize(1000, large.rows(0, 20));
  CHECK(few["launches"] <= 12);
  CHECK(cost_of(tensors)["launches"] == few["launches"]);
}

TEST_CASE("a plan can be captured in a graph and replayed", "[cuda]") {
  const Stream stream = Stream::create(test::device());
  const auto native = static_cast<cudaStream_t>(stream.native_handle());
  const Tensor tensor = Tensor::zeros({50'000}, DType::float32, stream);
  StatisticsPlan plan{{tensor, tensor.rows(0, 10)}};

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  REQUIRE(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal) == cudaSuccess);
  plan.run();
  CHECK_THROWS_WITH(plan.results(), test::says("only StatisticsPlan::run() can be"));
  CHECK_THROWS_WITH(tensor.copy_from(Tensor::zeros({50'000})), test::says("being captured"));
  REQUIRE(cudaStreamEndCapture(native, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&replay, graph, 0) == cudaSuccess);

  for (const Tensor& contents : {normal(50'000, Device::cpu()), Tensor::zeros({50'000})}) {
    tensor.copy_from(contents);
    REQUIRE(cudaGraphLaunch(replay, native) == cudaSuccess);
    CHECK(plan.results()[Statistic::percentiles].to_host() ==
          StatisticsEngine{}.compute({contents, contents.rows(0, 10)})[Statistic::percentiles].to_host());
  }
  CHECK(cudaGraphExecDestroy(replay) == cudaSuccess);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
}
