// Memory, streams and CUDA's state that belong to the caller.

#include <cuda_runtime.h>

#include <spotter/extensions.hpp>
#include <spotter/nn.hpp>

#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

TEST_CASE("a pointer on the wrong side is refused", "[cuda]") {
  const Tensor on_gpu = floats({1, 2});
  const float on_host[2] = {};
  void* pinned = nullptr;
  void* managed = nullptr;
  REQUIRE(cudaMallocHost(&pinned, 8) == cudaSuccess);
  REQUIRE(cudaMallocManaged(&managed, 8) == cudaSuccess);
  const auto borrow = [](const void* data, Device place) { return TensorView{data, DType::float32, {2}, place}; };

  CHECK_THROWS_WITH(borrow(on_host, device()), says("declared to be on cuda:0, but its pointer is to host memory"));
  CHECK_THROWS_WITH(borrow(pinned, device()), says("its pointer is to host memory"));
  CHECK_THROWS_WITH(borrow(on_gpu.data(), Device::cpu()),
                    says("on cpu, but its pointer is to no memory that the host"));
  CHECK_NOTHROW(borrow(pinned, Device::cpu()));
  CHECK_NOTHROW(borrow(managed, Device::cpu()));
  CHECK_NOTHROW(borrow(managed, device()));
  CHECK(cudaGetLastError() == cudaSuccess);
  cudaFreeHost(pinned);
  cudaFree(managed);
}

TEST_CASE("a run leaves the caller's device and pending error alone", "[cuda]") {
  int count = 0;
  REQUIRE(cudaGetDeviceCount(&count) == cudaSuccess);
  REQUIRE(cudaSetDevice(count - 1) == cudaSuccess);
  REQUIRE(cudaSetDevice(count) == cudaErrorInvalidDevice);

  const Tensor data = floats({3, 4});
  ExtensionManager manager{{{"W", TensorView{data.data(), DType::float32, {2}, device()}, data}}};
  manager.extend(ParameterStatistics{{.update = true}});
  const Recorder& rows = manager.extend(Recorder{});
  manager.step([&](Context& context) { static_cast<void>(context.before_update()); });
  manager.finish();
  CHECK(rows.values("parameters/grad/l2") == Numbers{5});
  if (count > 1)
    CHECK_THROWS_WITH((TensorView{data.data(), DType::float32, {2}, Device::cuda(1)}), says("another GPU"));

  int current = -1;
  CHECK(cudaGetLastError() == cudaErrorInvalidDevice);
  CHECK(cudaGetDevice(&current) == cudaSuccess);
  CHECK(current == count - 1);
  cudaSetDevice(0);
}

TEST_CASE("a stream that is dropped while busy leaves its memory to others", "[cuda]") {
  const auto start_work = [] {
    Tensor tensor = Tensor::zeros({700'000}, DType::float32, Stream::create(device()));
    const void* const memory = tensor.data();
    const Value unread{tensor};
    tensor = Tensor::zeros({1});
    return memory;
  };
  const void* const first = start_work();
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  const auto pinnings = cuda_counter("malloc_host_calls");
  CHECK(start_work() == first);
  CHECK(cuda_counter("malloc_host_calls") == pinnings);
}

TEST_CASE("the memory of streams that come and go is reused, and can be given back", "[cuda]") {
  const auto work = [] {
    const Stream stream = Stream::create(device());
    const Tensor tensor = Tensor::zeros({1'000'000}, DType::float32, stream);
    CHECK(Value{tensor}.to_host().back() == 0);
    return tensor.data();
  };
  const void* const first = work();
  const auto pinnings = cuda_counter("malloc_host_calls");
  CHECK(work() == first);
  CHECK(cuda_counter("malloc_host_calls") == pinnings);

  device().release_cached_memory();
  cudaPointerAttributes place{};
  REQUIRE(cudaPointerGetAttributes(&place, first) == cudaSuccess);
  CHECK(place.type == cudaMemoryTypeUnregistered);
}
