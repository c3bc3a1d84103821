// mpirun -n N bench_ranks FOLDER: the traffic and the time of default statistics across ranks, as a Markdown table.
// The folder is the one that real_tensors.py wrote.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <spotter/distributed.hpp>
#include <spotter/statistics.hpp>

#include "tensors.hpp"

using namespace spotter;

namespace {

/// Counts the collective calls, and the bytes that one rank gives to them.
class Meter final : public Communicator {
 public:
  [[nodiscard]] int rank() const override { return distributed::world()->rank(); }
  [[nodiscard]] int size() const override { return distributed::world()->size(); }
  void all_reduce(const TensorView& values, Reduction reduction) override {
    ++messages;
    bytes += values.bytes();
    distributed::world()->all_reduce(values, reduction);
  }

  std::size_t messages = 0, bytes = 0;
};

template <class Work>
double milliseconds(Work work) {
  distributed::world()->all_reduce(Tensor::zeros({1}), Reduction::sum);
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

struct Row {
  std::string title;
  Tensors wholes;
  bool sharded;
  double alone = INFINITY, together = INFINITY;
  Meter ranks{};

  void measure_alone(StatisticsEngine& engine) {
    alone = std::min(alone, milliseconds([&] { return ranks.rank() == 0 && engine.compute(wholes).size() > 0; }));
  }

  void measure_together(StatisticsEngine& engine) {
    const Part part = ranks.part();
    std::vector<RankTensor> own;
    own.reserve(wholes.size());
    for (const TensorView& whole : wholes)
      own.push_back({sharded ? whole.rows(part.begin(whole.size()), part.end(whole.size())) : whole, sharded});
    together = std::min(together, milliseconds([&] { return engine.compute(ranks = {}, own).size(); }));
  }
};

}  // namespace

int main(int argc, char** argv) {
  const std::string folder = argc > 1 ? argv[1] : "build/real";
  std::vector<Row> rows;
  for (const auto& [kind, dtype, sharded] : {std::tuple{"weights", "float32", false},
                                             {"weights", "float32", true},
                                             {"gradients", "float32", true},
                                             {"weights", "bfloat16", true},
                                             {"gradients", "bfloat16", true}}) {
    rows.push_back({fmt::format("{} {}, {}", dtype, kind, sharded ? "sharded" : "replicated"),
                    read_real_tensors(fmt::format("{}/gpt2-{}-{}.safetensors", folder, kind, dtype)), sharded});
  }
  StatisticsEngine engine{{.threads = 1}};
  for (int round = 0; round < 9; ++round) {
    for (Row& row : rows) row.measure_alone(engine);
    for (Row& row : rows) row.measure_together(engine);
  }

  const Part part = distributed::world()->part();
  if (part.index > 0) return 0;
  fmt::print("| GPT-2 small | Messages | Bytes from a rank | One rank | {} ranks |\n|---|---|---|---|---|\n",
             part.count);
  for (const Row& row : rows) {
    fmt::print("| {} | {} | {:.0f} kB | {:.0f} ms | {:.0f} ms ({:.2f} × as fast) |\n", row.title, row.ranks.messages,
               static_cast<double>(row.ranks.bytes) / 1e3, row.alone, row.together, row.alone / row.together);
  }
}
