// mpirun -n N bench_ranks: the traffic and the time of default statistics across ranks, as a Markdown table.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <spotter/distributed.hpp>
#include <spotter/nn/random.hpp>
#include <spotter/statistics.hpp>

#include "models.hpp"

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
double best_milliseconds(Work work) {
  double best = INFINITY;
  for (int round = 0; round < 5; ++round) {
    distributed::world()->all_reduce(Tensor::zeros({1}), Reduction::sum);
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

/// The tensors overlap in `memory`, so that ten times GPT-2 fits.
void measure(std::string_view title, const Tensor& memory, std::int64_t factor, bool sharded) {
  Meter ranks;
  const Part part = ranks.part();
  std::vector<TensorView> wholes;
  std::vector<RankTensor> own;
  std::int64_t start = 0;
  for (const std::int64_t base : sizes_of("gpt2")) {
    const std::int64_t size = base * factor;
    if (start + size > memory.size()) start = 0;
    const TensorView& whole = wholes.emplace_back(memory.rows(start, start + size));
    own.push_back({sharded ? whole.rows(part.begin(size), part.end(size)) : whole, sharded});
    start += size;
  }
  StatisticsEngine engine{{.threads = 1}};
  const double alone = best_milliseconds([&] { return part.index == 0 && engine.compute(wholes).size() > 0; });
  const double together = best_milliseconds([&] { return engine.compute(ranks = {}, own).size(); });
  if (part.index > 0) return;
  fmt::print("| {} | {} | {:.0f} kB | {:.0f} ms | {:.0f} ms ({:.2f} × as fast) |\n", title, ranks.messages,
             static_cast<double>(ranks.bytes) / 1e3, alone, together, alone / together);
}

}  // namespace

int main() {
  const Part part = distributed::world()->part();
  const Tensor memory = nn::Random{}.normal({10 * std::ranges::max(sizes_of("gpt2"))});
  if (part.index == 0)
    fmt::print("| Tensors | Messages | Bytes from a rank | One rank | {} ranks |\n|---|---|---|---|---|\n", part.count);
  measure("GPT-2 small, replicated", memory, 1, false);
  measure("GPT-2 small, sharded", memory, 1, true);
  measure("Ten times those sizes, replicated", memory, 10, false);
  measure("Ten times those sizes, sharded", memory, 10, true);
}
