// bench_gpu [FILE.safetensors [DIVISOR]]: the GPU engine beside one read of the data and beside cub::DeviceRadixSort of
// each tensor, as JSON in milliseconds. It fails unless the engine's percentiles equal the sort's. DIVISOR shortens
// every tensor, and times one call. Without a file it tries a few random values of each width, which checks the
// program.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cub/device/device_radix_sort.cuh>
#include <iomanip>
#include <iostream>
#include <random>
#include <spotter/interop/tensor_file.hpp>
#include <spotter/runtime.hpp>
#include <spotter/statistics.hpp>

#include "runtime/gpu_probe.hpp"

using namespace spotter;
using detail::runtime::gpu_probe;

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
}

int attribute(cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

/// A copy of some tensors on the GPU, in one block of memory and aligned as an allocator would.
struct Model {
  Tensor memory;
  std::vector<TensorView> tensors;

  explicit Model(const std::vector<TensorView>& sources) {
    const auto padded = [](const TensorView& tensor) { return std::int64_t(tensor.bytes() + 255) / 256 * 256; };
    std::int64_t bytes = 0;
    for (const TensorView& source : sources) bytes += padded(source);
    memory = Tensor::zeros({bytes}, DType::uint8, Device::cuda());
    std::uint8_t* next = memory.data<std::uint8_t>();
    for (const TensorView& source : sources) {
      tensors.emplace_back(next, source.dtype(), source.shape(), Device::cuda()).copy_from(source);
      next += padded(source);
    }
  }
};

/// Sorts by bit pattern, which costs the same as by value, and serves FP8 too. Without scratch it returns the bytes
/// that it needs.
std::size_t sort(const TensorView& tensor, const TensorView& sorted, const Tensor* scratch) {
  std::size_t bytes = scratch != nullptr ? scratch->bytes() : 0;
  const auto sort_as = [&]<class Bits>(Bits) {
    check(cub::DeviceRadixSort::SortKeys(scratch != nullptr ? scratch->data() : nullptr, bytes,
                                         static_cast<const Bits*>(tensor.data()), static_cast<Bits*>(sorted.data()),
                                         static_cast<int>(tensor.size())));
  };
  const std::size_t width = size_of(tensor.dtype());
  width == 1 ? sort_as(std::uint8_t{}) : width == 2 ? sort_as(std::uint16_t{}) : sort_as(std::uint32_t{});
  return bytes;
}

/// The finite values of a tensor that sort() has written, in ascending order.
std::vector<double> ascending(const TensorView& sorted) {
  std::vector<double> values = sorted.to_host();
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  const auto negative = std::ranges::find_if(values, [](double value) { return std::signbit(value); });
  if (sorted.dtype() < DType::int8) std::reverse(negative, values.end());
  std::rotate(values.begin(), negative, values.end());
  return values;
}

void compare(const Model& model, const Model& sorted) {
  const StatisticsOptions options{.interpolation = Interpolation::lower};
  const std::vector<TensorStatistics> results = StatisticsEngine{}.compute(model.tensors, options).to_host();
  for (std::size_t index = 0; index < results.size(); ++index) {
    const std::vector<double> values = ascending(sorted.tensors[index]);
    for (std::size_t which = 0; which < options.percentiles.size() && !values.empty(); ++which) {
      const double position = static_cast<double>(values.size() - 1) * (options.percentiles[which] / 100);
      if (results[index].percentiles[which] != values[static_cast<std::size_t>(position)]) {
        throw std::runtime_error{"Tensor " + std::to_string(index) + " differs from its sort."};
      }
    }
  }
}

void measure(const std::vector<TensorView>& tensors, int rounds) {
  const Device device = Device::cuda();
  const std::array copies{Model{tensors}, Model{tensors}};
  const Model sorted{tensors};
  std::size_t bytes = 1;
  for (const TensorView& tensor : sorted.tensors) bytes = std::max(bytes, sort(tensor, tensor, nullptr));
  const Tensor scratch = Tensor::empty({static_cast<std::int64_t>(bytes)}, DType::uint8, device);
  const std::int64_t cache_bytes = rounds > 1 ? attribute(cudaDevAttrL2CacheSize) : 128;
  const Tensor other_data = Tensor::zeros({2 * cache_bytes}, DType::uint8, device);
  StatisticsEngine engine;

  // The cases take turns, the copies alternate, and each call starts with other data in the cache. A time runs from the
  // call until the GPU is idle again, so that launches count.
  std::array<double, 3> best{INFINITY, INFINITY, INFINITY};
  const auto time = [&](double& least, auto work) {
    gpu_probe().read_once(other_data);
    check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    work();
    check(cudaDeviceSynchronize());
    least =
        std::min(least, std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}.count());
  };
  for (int round = 0; round < rounds; ++round) {
    const Model& model = copies[round % 2];
    time(best[0], [&] { gpu_probe().read_once(model.memory); });
    time(best[1], [&] { static_cast<void>(engine.compute(model.tensors)); });
    time(best[2], [&] {
      for (std::size_t i = 0; i < tensors.size(); ++i) sort(model.tensors[i], sorted.tensors[i], &scratch);
    });
  }
  compare(copies[0], sorted);
  std::cout << R"({"device": )" << std::quoted(device.description()) << R"(, "read": )" << best[0] << R"(, "spotter": )"
            << best[1] << R"(, "sort": )" << best[2] << "}\n";
}

void measure_file(const char* path, std::int64_t divisor) {
  const TensorFile file{path};
  std::vector<TensorView> tensors;
  for (const StoredTensor& stored : file.tensors()) {
    const TensorView whole = file.read(stored.name);
    if (size_of(whole.dtype()) > 4)
      throw std::runtime_error{stored.name + " has 64 bits, and the sort takes up to 32."};
    if (whole.size() > 0)
      tensors.push_back(whole.reshape({whole.size()}).rows(0, (whole.size() + divisor - 1) / divisor));
  }
  measure(tensors, divisor == 1 ? 20 : 1);
}

void measure_random_bits() {
  std::vector<std::uint32_t> bits(5000);
  std::ranges::generate(bits, std::mt19937{1});
  std::vector<TensorView> tensors;
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float8_e4m3, DType::int8}) {
    tensors.emplace_back(bits.data(), dtype, Shape{std::ssize(bits)});
  }
  measure(tensors, 1);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    argc > 1 ? measure_file(argv[1], argc > 2 ? std::max(std::stoll(argv[2]), 1LL) : 1) : measure_random_bits();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
