// bench_gpu MODEL [DIVISOR]: the GPU engine beside one read of the data and beside cub::DeviceRadixSort of each tensor,
// as JSON in milliseconds. It fails unless the engine's percentiles equal the sort's. DIVISOR shrinks every tensor.

#include <algorithm>
#include <chrono>
#include <cub/device/device_radix_sort.cuh>
#include <iomanip>
#include <iostream>
#include <spotter/nn/random.hpp>
#include <spotter/runtime.hpp>
#include <spotter/statistics.hpp>

#include "models.hpp"

using namespace spotter;

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
}

__global__ void read_kernel(const uint4* packs, std::int64_t count, unsigned* result) {
  unsigned bits = 0;
#pragma unroll 4
  for (std::int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const uint4 pack = packs[i];
    bits ^= pack.x ^ pack.y ^ pack.z ^ pack.w;
  }
  // Almost never true, but the compiler cannot know.
  if (bits == 0x12345678) *result = bits;
}

/// From the call until the GPU is idle again, so that launches count.
template <class Work>
double best_milliseconds(int repeats, Work work) {
  std::chrono::duration<double, std::milli> best = std::chrono::hours{1};
  for (int repeat = 0; repeat <= repeats; ++repeat) {
    check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    work();
    check(cudaDeviceSynchronize());
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

void run(const std::string& model, std::int64_t divisor) {
  const Device device = Device::cuda();
  const int repeats = divisor == 1 ? 20 : 0;
  std::vector<std::int64_t> sizes = sizes_of(model);
  std::int64_t total = 0;
  for (std::int64_t& size : sizes) total += size = (size + divisor - 1) / divisor;
  const Tensor all = nn::Random{1}.normal({total}, device);
  const Tensor sorted = Tensor::empty({total}, DType::float32, device);
  std::vector<TensorView> tensors;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    tensors.push_back(all.rows(start, start + size));
    start += size;
  }
  const auto sorted_like = [&](const TensorView& tensor) {
    return sorted.data<float>() + (tensor.data<float>() - all.data<float>());
  };

  int processors = 0;
  check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device.index()));
  const double read = best_milliseconds(repeats, [&] {
    read_kernel<<<8 * processors, 256>>>(static_cast<const uint4*>(all.data()), total / 4,
                                         static_cast<unsigned*>(sorted.data()));
  });

  StatisticsEngine engine;
  const double ours = best_milliseconds(repeats, [&] { static_cast<void>(engine.compute(tensors)); });

  std::size_t bytes = 0;
  check(
      cub::DeviceRadixSort::SortKeys(nullptr, bytes, all.data<float>(), sorted.data<float>(), std::ranges::max(sizes)));
  const Tensor scratch = Tensor::empty({static_cast<std::int64_t>(bytes)}, DType::uint8, device);
  const double sort = best_milliseconds(repeats, [&] {
    for (const TensorView& tensor : tensors) {
      check(cub::DeviceRadixSort::SortKeys(scratch.data(), bytes, tensor.data<float>(), sorted_like(tensor),
                                           tensor.size()));
    }
  });

  const StatisticsOptions options{.interpolation = Interpolation::lower};
  const std::vector<TensorStatistics> results = engine.compute(tensors, options).to_host();
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    for (std::size_t which = 0; which < options.percentiles.size(); ++which) {
      const auto rank =
          static_cast<std::int64_t>(static_cast<double>(sizes[index] - 1) * (options.percentiles[which] / 100));
      const double expected = TensorView{sorted_like(tensors[index]) + rank, DType::float32, {}, device}.to_host()[0];
      if (results[index].percentiles[which] != expected)
        throw std::runtime_error{"Tensor " + std::to_string(index) + " differs from its sort."};
    }
  }
  std::cout << R"({"device": )" << std::quoted(device.description()) << R"(, "read": )" << read << R"(, "spotter": )"
            << ours << R"(, "sort": )" << sort << "}\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argc > 1 ? argv[1] : "gpt2", argc > 2 ? std::max(std::stoll(argv[2]), 1LL) : 1);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
