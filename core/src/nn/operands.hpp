#pragma once

// Checks on the tensors that users hand to nn.

#include <fmt/format.h>

#include <spotter/runtime/error.hpp>
#include <spotter/runtime/tensor.hpp>
#include <string_view>

namespace spotter::detail::nn {

/// What an error calls a tensor and the one whose device it must share, and how to get it there.
struct Roles {
  std::string_view operand;
  std::string_view anchor;
  std::string_view remedy;
};

/// The tensor, contiguous and on `stream`. Throws ArgumentError for another dtype or device. `who()` starts the
/// message.
template <class Who>
TensorView operand(const TensorView& tensor, DType dtype, const Stream& stream, const Roles& roles, Who who) {
  if (tensor.device() != stream.device()) {
    throw ArgumentError{fmt::format("{}: {} on {} but {} on {}. Move it with {}.", who(), roles.operand,
                                    tensor.device().name(), roles.anchor, stream.device().name(), roles.remedy)};
  }
  if (tensor.dtype() != dtype) {
    throw ArgumentError{
        fmt::format("{}: {} {}, not {}.", who(), roles.operand, name_of(tensor.dtype()), name_of(dtype))};
  }
  return tensor.is_contiguous() ? tensor.to(stream) : tensor.clone().to(stream);
}

}  // namespace spotter::detail::nn
