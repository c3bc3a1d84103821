// Where device memory comes from, and how much of it Spotter holds.

#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <spotter/statistics.hpp>

#include "support/held_stream.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

/// Device and pinned memory that has not been freed. Without counters it is only the device's, give or take a constant.
std::int64_t held_bytes() {
  return cuda_counter("leaked_bytes").value_or(-static_cast<std::int64_t>(free_gpu_bytes()));
}

/// Installs an allocator for a scope.
struct Installed {
  explicit Installed(DeviceAllocator allocator) : earlier{set_device_allocator(std::move(allocator))} {}
  ~Installed() { set_device_allocator(earlier); }
  DeviceAllocator earlier;
};

}  // namespace

TEST_CASE("a stream that is dropped, busy or not, leaves its memory to others", "[cuda]") {
  const bool busy = GENERATE(true, false);
  const auto work = [&] {
    std::optional<HeldStream> hold;
    {
      const Stream stream = Stream::create(device());
      const Value value{Tensor::zeros({1'000'000}, DType::float32, stream)};
      if (busy) hold.emplace(stream);
      if (!busy) CHECK(value.to_host().back() == 0);
    }
    if (busy) CHECK(hold->release());
  };
  work();
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  const std::int64_t held = held_bytes();
  const auto pinnings = cuda_counter("malloc_host_calls");
  const auto waits = cuda_counter("host_syncs");
  work();
  CHECK(held_bytes() == held);
  CHECK(cuda_counter("malloc_host_calls") == pinnings);
  if (busy) CHECK(cuda_counter("host_syncs") == waits);
}

TEST_CASE("memory can be given back, even that of a borrowed stream that is gone", "[cuda]") {
  cudaStream_t borrowed = nullptr;
  REQUIRE(cudaStreamCreate(&borrowed) == cudaSuccess);
  Tensor tensor = Tensor::zeros({1'000'000}, DType::float32, Stream::wrap(device(), borrowed));
  const void* const memory = tensor.data();
  REQUIRE(cudaStreamDestroy(borrowed) == cudaSuccess);
  tensor = {};
  device().release_cached_memory();
  cudaPointerAttributes place{};
  REQUIRE(cudaPointerGetAttributes(&place, memory) == cudaSuccess);
  CHECK(place.type == cudaMemoryTypeUnregistered);
}

TEST_CASE("with growing sizes, statistics hold at most a quarter of the bytes plus 64 MB", "[cuda]") {
  if (!has_cuda_counters()) return;
  // A plan takes the scratch that a call does. None is run, which would take a simulator an hour.
  const Stream stream = Stream::create(device());
  const Tensor values = Tensor::empty({100'000'000}, DType::float32, stream);
  const std::int64_t before = held_bytes();
  const auto waits = cuda_counter("host_syncs");
  std::int64_t most = 0;
  for (int call = 0; call < 96; ++call) {
    const auto size = std::min(std::llround(1e6 * std::pow(1.05, call)), 100'000'000LL);
    const StatisticsPlan plan{{values.rows(0, size)}};
    most = std::max(most, held_bytes() - before);
    CHECK(most <= size + 64'000'000);
  }
  CHECK(cuda_counter("host_syncs") == waits);
  std::cout << "held at most " << most / 1'000'000 << " MB\n";
}

TEST_CASE("growing tensors hold at most 16 MB more than the largest", "[cuda]") {
  if (!has_cuda_counters()) return;
  const Stream stream = Stream::create(device());
  const std::int64_t before = held_bytes();
  for (std::int64_t bytes = 1000; bytes < 40'000'000; bytes += bytes / 8) {
    const Tensor tensor = Tensor::empty({bytes}, DType::uint8, stream);
    CHECK(held_bytes() - before <= bytes + bytes / 32 + 16'000'000);
  }
}

TEST_CASE("a supplied allocator gives all device memory, and gets it back", "[cuda]") {
  int live = 0;
  const Stream stream = Stream::create(device());
  const Tensor values = Tensor::from<float>({1, 2, 6}, {3}, stream);
  std::int64_t calls = 0;
  const auto counted = [] {
    return cuda_counter("malloc_calls").value_or(0) + cuda_counter("malloc_async_calls").value_or(0);
  };
  const std::int64_t before = counted();
  {
    const Installed allocator{[&](std::size_t bytes, const Stream& on) {
      CHECK(on == stream);
      auto* const native = static_cast<cudaStream_t>(on.native_handle());
      void* memory = nullptr;
      REQUIRE(cudaMallocAsync(&memory, bytes, native) == cudaSuccess);
      ++calls, ++live;
      return std::shared_ptr<void>{memory, [&live, native](void* done) { --live, cudaFreeAsync(done, native); }};
    }};
    CHECK(StatisticsEngine{}.compute({values})[Statistic::mean].item() == 3);
    CHECK(Tensor::zeros({1}).device().is_cpu());
  }
  CHECK(calls >= 2);
  CHECK(live == 0);
  if (has_cuda_counters()) CHECK(counted() - before == calls);
  CHECK(values.clone().to_host<int>() == std::vector{1, 2, 6});
  CHECK(live == 0);
}

TEST_CASE("an allocator that gives nothing, or the wrong memory, is named", "[cuda]") {
  const Tensor on_gpu = Tensor::empty({512}, DType::uint8, device());
  const Tensor on_host = Tensor::empty({512}, DType::uint8);
  const auto allocate_at = [](void* memory) {
    const Installed allocator{[&](std::size_t, const Stream&) { return std::shared_ptr<void>{memory, [](void*) {}}; }};
    return Tensor::empty({1}, DType::uint8, device());
  };
  CHECK_THROWS_AS(allocate_at(nullptr), OutOfMemoryError);
  CHECK_THROWS_WITH(allocate_at(on_host.data()), says("set_device_allocator() must return memory of that GPU"));
  CHECK_THROWS_WITH(allocate_at(on_gpu.data<std::uint8_t>() + 4), says("aligned to 256"));
}

TEST_CASE("a forked child is refused the GPU, and can drop what it has inherited", "[cuda]") {
  Tensor tensor = Tensor::from<float>({1, 2}, {2}, Stream::create(device()));
  Value pending{tensor};
  if (fork() == 0) {
    alarm(60);
    int refusals = 0;
    for (const auto& use :
         std::vector<std::function<void()>>{[&] { pending.wait(); }, [&] { tensor = tensor.clone(); }}) {
      try {
        use();
      } catch (const DeviceError& error) {
        refusals += std::string_view{error.what()}.find("forked") != std::string_view::npos ? 1 : 0;
      }
    }
    tensor = {};
    pending = {};
    _exit(refusals);
  }
  int status = 0;
  REQUIRE(wait(&status) > 0);
  CHECK((WIFEXITED(status) && WEXITSTATUS(status) == 2));
  CHECK(pending.to_host() == std::vector<double>{1, 2});
}
