#include <cublas_v2.h>

#include <map>
#include <mutex>
#include <spotter/runtime/error.hpp>
#include <string>

#include "nn/product.hpp"
#include "runtime/cuda/calls.hpp"

namespace spotter::detail::nn {
namespace {

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    throw OutOfMemoryError{"cuBLAS is out of device memory. Use a smaller batch, model or data set, or the CPU."};
  throw DeviceError{std::string{"cuBLAS failed while multiplying matrices: "} + cublasGetStatusString(status) + "."};
}

}  // namespace

void spotter_multiply(const Product& product, const Stream& stream) {
  static std::mutex mutex;
  // Never destroyed, since CUDA may be gone by then.
  static auto& handles = *new std::map<int, cublasHandle_t>;
  const runtime::DeviceScope scope{stream};
  const std::lock_guard lock{mutex};
  cublasHandle_t& handle = handles[stream.device().index()];
  if (handle == nullptr) check_blas(cublasCreate(&handle));
  check_blas(cublasSetStream(handle, runtime::native(stream)));
  const auto& [result, a, b, rows, columns, depth, accumulate] = product;
  const float one = 1;
  const float kept = accumulate ? 1 : 0;
  // cuBLAS is column-major, so it computes the transposed product.
  check_blas(cublasSgemm(handle, b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                         columns, rows, depth, &one, b.values, product.b_stride(), a.values, product.a_stride(), &kept,
                         result, columns));
}

}  // namespace spotter::detail::nn
