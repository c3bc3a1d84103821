#include <dlfcn.h>

#include <array>
#include <spotter/interop/mpi.hpp>

#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

void check_collectives(Communicator& ranks, const Device& place) {
  const auto rank = static_cast<float>(ranks.rank());
  const auto size = static_cast<double>(ranks.size());
  const Tensor sums = Tensor::from<float>({1, rank}, {2}, place);
  const Tensor largest = Tensor::from<std::int64_t>({ranks.rank(), -ranks.rank()}, {2}, place);
  const Tensor first = Tensor::from<double>({7.5 + rank}, {1}, place);
  ranks.all_reduce(sums, Reduction::sum);
  ranks.all_reduce(largest, Reduction::max);
  ranks.all_reduce(Tensor::empty({0}, DType::float64, place), Reduction::sum);
  ranks.broadcast(first);
  CHECK(sums.to_host() == Numbers{size, size * (size - 1) / 2});
  CHECK(largest.to_host() == Numbers{size - 1, 0});
  CHECK(first.to_host() == Numbers{7.5});
  CHECK_THROWS_AS(ranks.all_reduce(Tensor::zeros({1}, DType::int8, place), Reduction::sum), ArgumentError);
}

}  // namespace

TEST_CASE("the world reduces and broadcasts", "[collectives]") {
  Communicator& ranks = *distributed::world();
  check_collectives(ranks, distributed::local_device(ranks, device().is_cpu() ? "cpu" : "cuda"));
  CHECK(ranks.local_rank() == ranks.rank());
}

TEST_CASE("a tensor that is longer than the staging memory is reduced whole") {
  Communicator& ranks = *distributed::world();
  const std::vector<double> values(5'000'000, 1);
  ranks.all_reduce(TensorView{values}, Reduction::sum);
  CHECK(std::ranges::count(values, ranks.size()) == std::ssize(values));
}

TEST_CASE("a communicator of the user's own has only its ranks") {
  Communicator& world = *distributed::world();
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world.rank() % 2, 0, &half);
  const std::shared_ptr<Communicator> ranks = distributed::from_mpi(half);
  MPI_Comm_free(&half);
  CHECK(ranks->rank() == world.rank() / 2);
  CHECK(ranks->size() == (world.size() + 1 - world.rank() % 2) / 2);
  check_collectives(*ranks, Device{});
}

TEST_CASE("an ncclComm_t of the user's own carries tensors of either device", "[cuda][nccl]") {
  Communicator& world = *distributed::world();
  void* const library = dlopen("libnccl.so.2", RTLD_NOW);
  REQUIRE(library != nullptr);
  using Id = std::array<char, 128>;
  Id id{};
  if (world.rank() == 0) REQUIRE(reinterpret_cast<int (*)(Id*)>(dlsym(library, "ncclGetUniqueId"))(&id) == 0);
  world.broadcast({id.data(), DType::uint8, {128}});
  const Device own = distributed::local_device(world, "cuda");
  std::int64_t last_gpu = own.index();
  world.all_reduce({&last_gpu, DType::int64, {}}, Reduction::max);
  if (last_gpu < world.size() - 1) {
    WARN("Skipped: NCCL needs a GPU for each rank.");
    return;
  }
  void* nccl = nullptr;
  const auto join = reinterpret_cast<int (*)(void**, int, Id, int)>(dlsym(library, "ncclCommInitRank"));
  REQUIRE(join(&nccl, world.size(), id, world.rank()) == 0);
  for (const auto& ranks : {distributed::from_nccl(nccl), distributed::from_mpi(MPI_COMM_WORLD, nccl)}) {
    CHECK(ranks->rank() == world.rank());
    check_collectives(*ranks, device());
    check_collectives(*ranks, Device{});
  }
}
