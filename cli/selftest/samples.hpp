#pragma once

#include <spotter/runtime/tensor.hpp>

namespace spotter::cli {

enum class Values : std::uint8_t {
  bell,     ///< Nearly normal.
  damaged,  ///< The same, with zeros, NaNs and infinities among them.
  ties,     ///< Half are zeros, and the others have a few values.
  crowded,  ///< The spread is tiny beside the mean.
  bits,     ///< Any bit pattern, and so every scale.
};

/// Random elements in one dimension. Equal arguments give the same bits on every stream.
Tensor sample(Values values, DType dtype, std::int64_t size, const Stream& stream);

}  // namespace spotter::cli
