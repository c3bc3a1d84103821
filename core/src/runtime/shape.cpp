#include <fmt/ranges.h>

#include <algorithm>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/shape.hpp>

#include "runtime/layout.hpp"

namespace spotter {

using namespace detail::runtime;

namespace {

std::size_t checked(std::size_t dimension, const Shape& shape) {
  if (dimension < shape.rank()) return dimension;
  throw ArgumentError{fmt::format("The shape {} has no dimension {}.", to_string(shape), dimension)};
}

}  // namespace

Shape::Shape(std::span<const std::int64_t> extents) : rank_{extents.size()} {
  if (rank_ > max_rank) {
    throw ArgumentError{fmt::format("A shape has {} dimensions, and the limit is {}.", rank_, max_rank)};
  }
  std::copy(extents.begin(), extents.end(), extents_.begin());
}

std::int64_t Shape::elements() const {
  // Leaves room to multiply by an element's size.
  constexpr std::int64_t limit = std::int64_t{1} << 59;
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t extent : *this) {
    if (extent < 0) throw ArgumentError{fmt::format("The shape {} has a negative extent.", to_string(*this))};
    empty = empty || extent == 0;
    if (__builtin_mul_overflow(product, std::max<std::int64_t>(extent, 1), &product) || product > limit) {
      throw ArgumentError{fmt::format("The shape {} has more than 2^59 elements.", to_string(*this))};
    }
  }
  return empty ? 0 : product;
}

std::int64_t Shape::operator[](std::size_t dimension) const { return extents_[checked(dimension, *this)]; }
std::int64_t& Shape::operator[](std::size_t dimension) { return extents_[checked(dimension, *this)]; }

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Layout Layout::of(const TensorView& view) {
  Layout layout;
  if (view.size() == 0) return layout;
  layout.extents[0] = 1;
  for (std::size_t dimension = view.shape().rank(); dimension-- > 0;) {
    layout.append(view.shape()[dimension], view.strides()[dimension]);
  }
  return layout;
}

void Layout::append(std::int64_t extent, std::int64_t stride) {
  if (extent == 1) return;
  const int outer = rank - 1;
  if (extents[outer] == 1) {
    extents[outer] = extent;
    strides[outer] = stride;
  } else if (stride == extents[outer] * strides[outer]) {
    extents[outer] *= extent;
  } else {
    extents[rank] = extent;
    strides[rank++] = stride;
  }
}

}  // namespace spotter
