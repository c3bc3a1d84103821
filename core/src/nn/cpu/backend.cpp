// Plain loops, which the compiler vectorises once for each instruction set.

#include "nn/backend.hpp"

#include <algorithm>

#include "runtime/plugin.hpp"

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4)
#define HWY_TARGET_INCLUDE "nn/cpu/backend.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::nn::HWY_NAMESPACE {

// The arguments are copies, which no store in the loop can alias.
template <class Op>
void run_grid(const Op operation, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) operation(row, column);
  }
}

template <class Op>
void step_weight(const Op step, const Slot weight) {
  for (std::int64_t i = 0; i < weight.size; ++i) step(weight, i);
}

inline double sum_of_squares(const float* values, std::int64_t size) {
  constexpr std::int64_t lanes = 16;
  double sums[lanes] = {};
  std::int64_t i = 0;
  for (; i + lanes <= size; i += lanes) {
    for (std::int64_t lane = 0; lane < lanes; ++lane) sums[lane] += double{values[i + lane]} * values[i + lane];
  }
  double total = 0;
  for (; i < size; ++i) total += double{values[i]} * values[i];
  for (const double sum : sums) total += sum;
  return total;
}

class CpuBackend final : public Backend {
 public:
  void run(const Operation& operation, std::int64_t rows, std::int64_t columns, const Stream&) override {
    std::visit([&](const auto& known) { run_grid(known, rows, columns); }, operation);
  }

  void sum_rows(float* result, const TensorView& matrix, bool accumulate) override {
    const std::int64_t columns = matrix.shape()[1];
    if (!accumulate) std::fill_n(result, columns, 0);
    for (std::int64_t start = 0; start < matrix.size(); start += columns) {
      run_grid(Accumulate{result, matrix.data<float>() + start}, 1, columns);
    }
  }

  void take_rows(const TensorView& target, const TensorView& source, const std::int64_t* rows,
                 InputScale scale) override {
    with_take_rows(target, source, rows, scale,
                   [](auto take, auto count, auto width) { run_grid(take, count, width); });
  }

  void step(const Step& step, std::span<const Slot> weights, const double* guard, const Stream&) override {
    if (!allows(guard)) return;
    for (const Slot& weight : weights) std::visit([&](const auto& known) { step_weight(known, weight); }, step);
  }

  void sum_squares(Norms* squares, std::span<const Slot> weights, const Stream&) override {
    std::fill_n(squares, weights.size() * square_parts, Norms{});
    for (const Slot& weight : weights) {
      squares[weight.index * square_parts] = {sum_of_squares(weight.data, weight.size),
                                              sum_of_squares(weight.grad, weight.size)};
    }
  }
};

Backend* cpu_backend() {
  static auto* const backend = new CpuBackend;
  return backend;
}

}  // namespace spotter::detail::nn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spotter::detail::nn {

HWY_EXPORT(cpu_backend);

Backend& backend_of(const Stream& stream) {
  return stream.device().is_cpu() ? *HWY_DYNAMIC_DISPATCH(cpu_backend)() : cuda_backend<Backend>("spotter_cuda_nn");
}

}  // namespace spotter::detail::nn
#endif
