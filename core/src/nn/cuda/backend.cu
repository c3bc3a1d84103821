#include <algorithm>
#include <cub/block/block_reduce.cuh>

#include "nn/backend.hpp"
#include "runtime/cuda/calls.hpp"

namespace spotter::detail::nn {
namespace {

constexpr int threads = 256;

unsigned blocks_for(std::int64_t count, std::int64_t each) { return static_cast<unsigned>((count + each - 1) / each); }

template <class Op>
__global__ void grid_kernel(const Op operation, std::int64_t rows, std::int64_t columns) {
  const std::int64_t column = std::int64_t{blockIdx.x} * threads + threadIdx.x;
  for (std::int64_t row = blockIdx.y; column < columns && row < rows; row += gridDim.y) operation(row, column);
}

template <class Op>
void run_grid(const Op& operation, std::int64_t rows, std::int64_t columns, const Stream& stream) {
  constexpr std::int64_t most_block_rows = 65535;
  const DeviceScope scope{stream};
  const dim3 blocks{blocks_for(columns, threads), static_cast<unsigned>(std::min(rows, most_block_rows))};
  launch(grid_kernel<Op>, {blocks, threads}, stream, operation, rows, columns);
}

struct SumColumn {
  float* result;
  const float* matrix;
  std::int64_t rows, columns;
  bool accumulate;

  __device__ void operator()(std::int64_t, std::int64_t column) const {
    float sum = accumulate ? result[column] : 0;
#pragma unroll 16
    for (std::int64_t row = 0; row < rows; ++row) sum += matrix[row * columns + column];
    result[column] = sum;
  }
};

/// As many weights as fit a kernel's arguments, which spares an upload.
struct Weights {
  static constexpr int capacity = 48;
  static constexpr int elements_in_block = 8 * threads;

  Slot slots[capacity];
  unsigned first_block[capacity + 1];
  int count;

  template <class Launch>
  static void in_groups(std::span<const Slot> all, Launch launch_group) {
    for (; !all.empty(); all = all.subspan(std::min<std::size_t>(all.size(), capacity))) {
      Weights group{};
      for (; group.count < capacity && group.count < std::ssize(all); ++group.count) {
        group.slots[group.count] = all[group.count];
        group.first_block[group.count + 1] =
            group.first_block[group.count] + blocks_for(all[group.count].size, elements_in_block);
      }
      launch_group(group);
    }
  }
};

template <class Op>
__global__ void step_kernel(const Op step, const __grid_constant__ Weights weights, const double* guard) {
  if (!allows(guard)) return;
  int index = 0;
  while (blockIdx.x >= weights.first_block[index + 1]) ++index;
  const Slot weight = weights.slots[index];
  const std::int64_t start = std::int64_t{blockIdx.x - weights.first_block[index]} * Weights::elements_in_block;
  const std::int64_t end = min(weight.size, start + Weights::elements_in_block);
  for (std::int64_t i = start + threadIdx.x; i < end; i += threads) step(weight, i);
}

__global__ void squares_kernel(Norms* squares, const __grid_constant__ Weights weights) {
  using Reduce = cub::BlockReduce<Norms, threads>;
  __shared__ Reduce::TempStorage storage;
  const Slot weight = weights.slots[blockIdx.y];
  Norms own{};
  for (std::int64_t i = blockIdx.x * threads + threadIdx.x; i < weight.size; i += square_parts * threads) {
    own.data += double{weight.data[i]} * weight.data[i];
    own.grad += double{weight.grad[i]} * weight.grad[i];
  }
  own = Reduce{storage}.Reduce(own, [](Norms a, Norms b) { return Norms{a.data + b.data, a.grad + b.grad}; });
  if (threadIdx.x == 0) squares[weight.index * square_parts + blockIdx.x] = own;
}

class CudaBackend final : public Backend {
 public:
  void run(const Operation& operation, std::int64_t rows, std::int64_t columns, const Stream& stream) override {
    std::visit([&](const auto& known) { run_grid(known, rows, columns, stream); }, operation);
  }

  void sum_rows(float* result, const TensorView& matrix, bool accumulate) override {
    const std::int64_t columns = matrix.shape()[1];
    run_grid(SumColumn{result, matrix.data<float>(), matrix.shape()[0], columns, accumulate}, 1, columns,
             matrix.stream());
  }

  void take_rows(const TensorView& target, const TensorView& source, const std::int64_t* rows,
                 InputScale scale) override {
    with_take_rows(target, source, rows, scale,
                   [&](auto take, auto count, auto width) { run_grid(take, count, width, target.stream()); });
  }

  void step(const Step& step, std::span<const Slot> weights, const double* guard, const Stream& stream) override {
    const DeviceScope scope{stream};
    Weights::in_groups(weights, [&](const Weights& group) {
      const Grid grid{group.first_block[group.count], threads};
      std::visit([&]<class Op>(const Op& known) { launch(step_kernel<Op>, grid, stream, known, group, guard); }, step);
    });
  }

  void sum_squares(Norms* squares, std::span<const Slot> weights, const Stream& stream) override {
    const DeviceScope scope{stream};
    Weights::in_groups(weights, [&](const Weights& group) {
      launch(squares_kernel, {dim3(square_parts, group.count), threads}, stream, squares, group);
    });
  }
};

}  // namespace

extern "C" SPOTTER_API Backend* spotter_cuda_nn() { return new CudaBackend; }

}  // namespace spotter::detail::nn
