#include "diff/distance.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace spotter::cli {
namespace {

/// Elements that are mapped at once, and that are converted at once, which should stay in the cache.
constexpr std::int64_t window = 1 << 20;
constexpr std::int64_t block = 1 << 12;

std::int64_t elements_of(const CheckpointTensor& tensor) {
  return tensor.stored_bytes / static_cast<std::int64_t>(tensor.dtype ? size_of(*tensor.dtype) : 1);
}

template <class Real>
struct Sums {
  Real a = 0, b = 0, product = 0, difference = 0, largest = 0;
  std::int64_t unequal = 0;

  /// By way of sums of its own, which keeps the rounding error of a long tensor small.
  void add(const std::vector<Real>& xs, const std::vector<Real>& ys) {
    Sums part;
    for (std::size_t index = 0; index < xs.size(); ++index) {
      const Real x = xs[index];
      const Real y = ys[index];
      const Real gap = std::abs(x - y);
      if (std::isfinite(gap)) [[likely]] {
        part.a += x * x;
        part.b += y * y;
        part.product += x * y;
        part.difference += gap * gap;
        part.largest = std::max(part.largest, gap);
        part.unequal += gap > 0;
      } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
        largest = difference = HUGE_VAL;
        ++unequal;
      }
    }
    a += part.a;
    b += part.b;
    product += part.product;
    difference += part.difference;
    largest = std::max(largest, part.largest);
    unequal += part.unequal;
  }
};

template <class Real>
std::vector<Real> values_of(const TensorView& view) {
  if constexpr (std::is_same_v<Real, double>) {
    return view.to_host<double>();
  } else {
    const auto widen = [](const auto& values) { return std::vector<Real>(values.begin(), values.end()); };
    if (view.dtype() == DType::int64) return widen(view.to_host<std::int64_t>());
    return view.dtype() == DType::uint64 ? widen(view.to_host<std::uint64_t>()) : widen(view.to_host<double>());
  }
}

template <class Real>
Distance distance_in(const CheckpointTensor& a, const CheckpointTensor& b) {
  const std::int64_t size = elements_of(a);
  Sums<Real> sums;
  for (std::int64_t start = 0; start < size; start += window) {
    const TensorView xs = a.file.read(a.name, start, std::min(start + window, size));
    const TensorView ys = b.file.read(b.name, start, std::min(start + window, size));
    for (std::int64_t begin = 0; begin < xs.size(); begin += block) {
      const std::int64_t end = std::min(begin + block, xs.size());
      sums.add(values_of<Real>(xs.rows(begin, end)), values_of<Real>(ys.rows(begin, end)));
    }
  }
  if (sums.unequal == 0) return {.size = size};
  const auto cosine = static_cast<double>(sums.product / (std::sqrt(sums.a) * std::sqrt(sums.b)));
  return {static_cast<double>(sums.largest), static_cast<double>(std::sqrt(sums.difference) / std::sqrt(sums.a)),
          std::isnan(cosine) ? NAN : std::clamp(cosine, -1.0, 1.0), size, sums.unequal};
}

}  // namespace

bool is_identical(const CheckpointTensor& a, const CheckpointTensor& b) {
  if (a.type_name != b.type_name || a.stored_bytes != b.stored_bytes) return false;
  const std::int64_t size = elements_of(a);
  for (std::int64_t start = 0; start < size; start += window) {
    const TensorView xs = a.file.read(a.name, start, std::min(start + window, size));
    const TensorView ys = b.file.read(b.name, start, std::min(start + window, size));
    if (std::memcmp(xs.data(), ys.data(), xs.bytes()) != 0) return false;
  }
  return true;
}

Distance distance(const CheckpointTensor& a, const CheckpointTensor& b) {
  if (is_identical(a, b)) return {.size = elements_of(a)};
  // A long double holds every 64-bit integer, and the square of every double.
  const bool wide = size_of(*a.dtype) == 8 || size_of(*b.dtype) == 8;
  return wide ? distance_in<long double>(a, b) : distance_in<double>(a, b);
}

}  // namespace spotter::cli
