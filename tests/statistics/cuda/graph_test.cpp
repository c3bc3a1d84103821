// StatisticsPlan on other streams, and in CUDA graphs.

#include <cuda_runtime.h>

#include "statistics/reference/reference.hpp"
#include "support/held_stream.hpp"

using namespace spotter;
using test::says;

namespace {

cudaStream_t native(const Stream& stream) { return static_cast<cudaStream_t>(stream.native_handle()); }

Tensor normal(std::uint64_t seed) {
  test::Random random{seed};
  return test::encode(test::draw("normal", 70'000, random), DType::float32).to(Device::cpu());
}

std::vector<double> percentiles(const Statistics& statistics) { return statistics[Statistic::percentiles].to_host(); }

class Graph {
 public:
  template <class Body>
  Graph(const Stream& stream, Body body) : stream_{stream} {
    REQUIRE(cudaStreamBeginCapture(native(stream), cudaStreamCaptureModeGlobal) == cudaSuccess);
    body();
    REQUIRE(cudaStreamEndCapture(native(stream), &graph_) == cudaSuccess);
    REQUIRE(cudaGraphInstantiate(&replay_, graph_, 0) == cudaSuccess);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    cudaGraphExecDestroy(replay_);
    cudaGraphDestroy(graph_);
  }

  void replay() const { REQUIRE(cudaGraphLaunch(replay_, native(stream_)) == cudaSuccess); }

 private:
  Stream stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t replay_ = nullptr;
};

}  // namespace

TEST_CASE("each replay has the kurtosis and the fingerprint of what the tensors then hold", "[cuda]") {
  const Stream stream = Stream::create(test::device());
  const Tensor tensor = Tensor::zeros({70'000}, DType::float32, stream);
  const std::vector<TensorView> tensors{tensor, tensor.rows(0, 10), {tensor.data(), DType::int16, {140'000}, stream}};
  StatisticsPlan plan{tensors, test::everything()};
  const Graph graph{stream, [&] { plan.run(); }};
  for (const std::uint64_t seed : {1, 2}) {
    tensor.copy_from(normal(seed));
    graph.replay();
    for (std::size_t index = 0; const TensorStatistics& found : plan.results().to_host()) {
      test::check_against_sort(found, tensors[index].to_host(), test::everything());
      CHECK(found.fingerprint == test::fingerprint_of(tensors[index++]));
    }
  }
}

TEST_CASE("a plan can be captured in a graph and replayed", "[cuda]") {
  const Stream stream = Stream::create(test::device());
  const Tensor tensor = Tensor::zeros({70'000}, DType::float32, stream);
  StatisticsPlan plan{{tensor, tensor.rows(0, 10)}};
  const Graph graph{stream, [&] {
                      plan.run();
                      CHECK_THROWS_WITH(plan.results(), says("only StatisticsPlan::run() can be"));
                      CHECK_THROWS_WITH(tensor.copy_from(Tensor::zeros({70'000})), says("being captured"));
                    }};
  CHECK_THROWS_WITH(percentiles(plan.results()), says("has not been replayed"));
  for (const Tensor& contents : {normal(1), Tensor::zeros({70'000})}) {
    tensor.copy_from(contents);
    graph.replay();
    CHECK(percentiles(plan.results()) == percentiles(StatisticsEngine{}.compute({contents, contents.rows(0, 10)})));
  }
}

TEST_CASE("run(stream) puts tensors of any stream in the graph", "[cuda]") {
  const Stream captured = Stream::create(test::device());
  const Tensor on_default = Tensor::zeros({70'000}, DType::float32, test::device());
  const Tensor on_other = Tensor::zeros({70'000}, DType::float32, Stream::create(test::device()));
  StatisticsPlan plan{{on_default, on_other}};
  const Graph graph{captured, [&] {
                      plan.run(captured);
                      CHECK_THROWS_WITH(plan.results(), says("only StatisticsPlan::run() can be"));
                    }};
  for (const int seed : {1, 3}) {
    on_default.copy_from(normal(seed));
    on_other.copy_from(normal(seed + 1));
    for (const Tensor& tensor : {on_default, on_other}) tensor.stream().synchronize();
    graph.replay();
    CHECK(percentiles(plan.results()) == percentiles(StatisticsEngine{}.compute({normal(seed), normal(seed + 1)})));
  }
}

TEST_CASE("a direct run comes after the replays before it, and a plan is captured on one stream", "[cuda]") {
  const Stream captured = Stream::create(test::device());
  const Tensor tensor = normal(1).to(Stream::create(test::device()));
  StatisticsPlan plan{{tensor}};
  const Graph graph{captured, [&] { plan.run(captured); }};
  const Tensor second = normal(2).to(tensor.stream());
  graph.replay();
  plan.run();
  // In the order of the tensor's stream, so after both.
  tensor.copy_from(second);
  CHECK(percentiles(plan.results()) == percentiles(StatisticsEngine{}.compute({normal(1)})));

  const Stream other = Stream::create(test::device());
  const Graph empty{other, [&] { CHECK_THROWS_WITH(plan.run(other), says("captured on another stream")); }};
}

TEST_CASE("outside a graph, run(stream) keeps its place in the tensors' own streams, and does not wait", "[cuda]") {
  const Stream stream = Stream::create(test::device());
  const Tensor tensor = Tensor::zeros({70'000}, DType::float32, Stream::create(test::device()));
  const Tensor first = normal(1).to(tensor.stream());
  const Tensor second = normal(2).to(tensor.stream());
  StatisticsPlan plan{{tensor}};
  plan.run(stream);
  plan.results()[Statistic::mean].wait();

  test::HeldStream held{tensor.stream()};
  tensor.copy_from(first);
  plan.run(stream);
  tensor.copy_from(second);
  const Statistics results = plan.results();
  CHECK(held.release());
  CHECK(percentiles(results) == percentiles(StatisticsEngine{}.compute({normal(1)})));
}

TEST_CASE("a plan refuses to be left out of a graph", "[cuda]") {
  const Stream captured = Stream::create(test::device());
  const Tensor inside = Tensor::zeros({10}, DType::float32, captured);
  const Tensor outside = Tensor::zeros({10}, DType::float32, test::device());
  StatisticsPlan partly{{inside, outside}};
  StatisticsPlan with_cpu{{inside, Tensor::zeros({10})}};
  const Graph graph{captured, [&] {
                      CHECK_THROWS_WITH(partly.run(), says("Call run(stream)"));
                      CHECK_THROWS_WITH(with_cpu.run(), says("tensor on cpu"));
                      CHECK_THROWS_WITH(with_cpu.run(captured), says("tensor on cpu"));
                      partly.run(captured);
                    }};
  CHECK_THROWS_WITH(with_cpu.results(), says("Call run() first"));

  StatisticsPlan wholly{{outside}};
  REQUIRE(cudaStreamBeginCapture(native(captured), cudaStreamCaptureModeGlobal) == cudaSuccess);
  std::async(std::launch::async, [&] { wholly.run(); }).get();  // Another thread is no part of the capture.
  CHECK_THROWS_WITH(wholly.run(), says("Call run(stream)"));
  cudaGraph_t stale = nullptr;
  CHECK(cudaStreamEndCapture(native(captured), &stale) == cudaErrorStreamCaptureInvalidated);
  cudaGetLastError();
  wholly.run();
  CHECK(wholly.results()[Statistic::zeros].item() == 10);
}
