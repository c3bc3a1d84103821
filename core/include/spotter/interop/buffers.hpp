#pragma once

#include <optional>
#include <spotter/training/model.hpp>
#include <string>
#include <vector>

namespace spotter {

/// One parameter's place in a flat buffer.
struct Slice {
  /// Becomes Parameter::name.
  std::string name{};
  /// Its elements lie in row-major order, without gaps.
  Shape shape{};
  /// In elements. By default the slice starts where the one before it ends.
  std::optional<std::int64_t> offset{};
};

/// The parameters that lie in one contiguous buffer, and their gradients at the same places in another, which may have
/// another dtype. Nothing is copied. Throws ArgumentError for a slice that does not fit.
SPOTTER_API std::vector<Parameter> slice_parameters(const TensorView& data, const std::optional<TensorView>& grad,
                                                    const std::vector<Slice>& slices);

}  // namespace spotter
