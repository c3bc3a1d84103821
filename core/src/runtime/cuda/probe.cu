#include <string>

#include "runtime/cuda/calls.hpp"
#include "runtime/gpu_probe.hpp"

namespace spotter::detail::runtime {
namespace {

__global__ void read_kernel(uint4* packs, std::int64_t count) {
  unsigned bits = 0;
#pragma unroll 4
  for (std::int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const uint4 pack = packs[i];
    bits ^= pack.x ^ pack.y ^ pack.z ^ pack.w;
  }
  // Never true, but the compiler does not know the grid, and so must keep the loads.
  if (gridDim.y > 1) packs->x = bits;
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

int attribute_of(const Device& device, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device.index()), "describing a GPU");
  return value;
}

class Probe final : public GpuProbe {
 public:
  std::string describe(const Device& device) override {
    int driver = 0, runtime = 0;
    check(cudaDriverGetVersion(&driver), "asking for the driver's version");
    check(cudaRuntimeGetVersion(&runtime), "asking for the runtime's version");
    const auto number = [&](cudaDeviceAttr which) { return std::to_string(attribute_of(device, which)); };
    return device.description() + ", compute capability " + number(cudaDevAttrComputeCapabilityMajor) + "." +
           number(cudaDevAttrComputeCapabilityMinor) + ", " + number(cudaDevAttrMultiProcessorCount) +
           " multiprocessors\nCUDA driver " + version_text(driver) + ", runtime " + version_text(runtime) +
           ", built with " + version_text(CUDART_VERSION);
  }

  void read_once(const Tensor& tensor) override {
    constexpr unsigned threads = 256, blocks_for_a_processor = 8;
    const DeviceScope scope{tensor.stream()};
    const unsigned blocks = blocks_for_a_processor * attribute_of(tensor.device(), cudaDevAttrMultiProcessorCount);
    launch(read_kernel, {blocks, threads}, tensor.stream(), static_cast<uint4*>(tensor.data()),
           static_cast<std::int64_t>(tensor.bytes() / sizeof(uint4)));
  }
};

}  // namespace

extern "C" SPOTTER_API GpuProbe* spotter_cuda_probe() { return new Probe; }

}  // namespace spotter::detail::runtime
