#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <spotter/runtime/api.hpp>
#include <string>

namespace spotter {

/// The extents, or the strides, of up to `max_rank` dimensions. No dimensions means a scalar.
class SPOTTER_API Shape {
 public:
  /// The most dimensions that a tensor can have.
  static constexpr std::size_t max_rank = 8;

  Shape() = default;
  /// From a list such as `{128, 784}`. Throws ArgumentError for more than `max_rank` extents.
  Shape(std::initializer_list<std::int64_t> extents) : Shape{std::span{extents.begin(), extents.size()}} {}
  /// Copies the extents. Throws ArgumentError for more than `max_rank`.
  explicit Shape(std::span<const std::int64_t> extents);

  /// The number of dimensions.
  [[nodiscard]] std::size_t rank() const { return rank_; }

  /// The product of the extents. Throws ArgumentError if one is negative or the product overflows.
  [[nodiscard]] std::int64_t elements() const;

  /// The extent of one dimension. Throws ArgumentError past the rank.
  [[nodiscard]] std::int64_t operator[](std::size_t dimension) const;
  /// The same, to assign to.
  std::int64_t& operator[](std::size_t dimension);

  /// Points at the first extent, and is valid for as long as this object.
  [[nodiscard]] const std::int64_t* begin() const { return extents_.data(); }
  /// Points one past the last extent.
  [[nodiscard]] const std::int64_t* end() const { return extents_.data() + rank_; }

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::array<std::int64_t, max_rank> extents_{};
  std::size_t rank_ = 0;
};

/// Where one rank's piece lies in a sharded tensor.
struct Placement {
  /// The shape of the tensor that all the pieces make up.
  Shape whole{};
  /// The index in the whole of the piece's first element.
  Shape start{};
};

/// As "[128, 784]".
SPOTTER_API std::string to_string(const Shape& shape);

}  // namespace spotter
