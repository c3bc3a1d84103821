#include <cblas.h>

#include "nn/product.hpp"

namespace spotter::detail::nn {

void spotter_multiply(const Product& product, const Stream& /*stream*/) {
  const auto& [result, a, b, rows, columns, depth, accumulate] = product;
  cblas_sgemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans, b.transposed ? CblasTrans : CblasNoTrans, rows,
              columns, depth, 1, a.values, product.a_stride(), b.values, product.b_stride(), accumulate ? 1 : 0, result,
              columns);
}

}  // namespace spotter::detail::nn
