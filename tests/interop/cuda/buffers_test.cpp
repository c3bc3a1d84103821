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
