// The cost of statistics at every step of the torch_convnet example, from Spotter and from LibTorch's own calls.

#include <torch/utils.h>

#include <chrono>
#include <cstdio>
#include <spotter/extensions.hpp>
#include <spotter/libtorch.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

#include "torch_convnet/convnet.hpp"

using namespace spotter;

namespace {

torch::Tensor statistics_in_libtorch(const torch::Tensor& tensor, const torch::Tensor& fractions) {
  const torch::Tensor all = tensor.detach().flatten().to(torch::kDouble);
  const torch::Tensor x = all.masked_select(all.isfinite());
  const auto [min, max] = x.aminmax();
  const torch::Tensor counts =
      torch::stack({all.isnan().sum(), all.isposinf().sum(), all.isneginf().sum(), x.count_nonzero()});
  return torch::cat(
      {counts, torch::stack({x.mean(), x.std(false), min, max, x.norm(1), x.norm(2)}), x.quantile(fractions)});
}

}  // namespace

int main(int argc, char** argv) {
  ConvNet net;
  torch::optim::Adam optimizer{net.parameters(), 1e-3};
  const torch::Tensor fractions = torch::tensor(StatisticsOptions{}.percentiles, torch::kDouble) / 100;
  const auto step = [&] {
    optimizer.zero_grad();
    torch::cross_entropy_loss(net.forward(torch::rand({128, 784})), torch::randint(10, {128})).backward();
    optimizer.step();
  };

  ExtensionManager manager{libtorch::parameters(net, optimizer)};
  manager.extend(ParameterStatistics{});
  manager.extend(Hdf5Reporter{std::filesystem::path{argc > 1 ? argv[1] : "."} / "libtorch.h5", {.overwrite = true}});
  const std::pair<const char*, std::function<void()>> ways[] = {
      {"no statistics", step},
      {"Spotter", [&] { manager.step([&](Context&) { step(); }); }},
      {"LibTorch calls",
       [&] {
         step();
         for (const torch::Tensor& tensor : net.buffers()) statistics_in_libtorch(tensor, fractions);
         for (const torch::Tensor& tensor : net.parameters()) {
           statistics_in_libtorch(tensor, fractions);
           statistics_in_libtorch(tensor.grad(), fractions);
         }
       }},
  };

  // They take turns, so that a noisy moment hits all alike. A turn outlasts the reporter's sleep.
  constexpr int turns = 31;
  constexpr int steps = 6;
  std::vector<double> times[std::size(ways)];
  for (int turn = 0; turn < turns; ++turn) {
    for (std::size_t way = 0; way < std::size(ways); ++way) {
      const auto start = std::chrono::steady_clock::now();
      for (int repeat = 0; repeat < steps; ++repeat) ways[way].second();
      times[way].push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count() /
                           steps);
    }
  }
  std::printf("| `torch_convnet`, statistics at every step | A step, and times that without |\n| --- | --- |\n");
  for (std::size_t way = 0; way < std::size(ways); ++way) {
    std::ranges::sort(times[way]);
    std::printf("| %s | %.1f ms (%.2f ×) |\n", ways[way].first, times[way][turns / 2],
                times[way][turns / 2] / times[0][turns / 2]);
  }
}
