#include "selftest/samples.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

namespace spotter::cli {
namespace {

double value_from(Values values, std::uint64_t random) {
  // The sum of four uniform numbers, with a mean of 0 and a deviation near 1.
  double bell = -2 * 65535.0;
  for (const int shift : {0, 16, 32, 48}) bell += static_cast<std::uint16_t>(random >> shift);
  bell /= 37837;
  if (values == Values::crowded) return 100 + bell / 1000;
  if (values == Values::ties) return random % 2 == 0 ? 0 : std::round(bell);
  static constexpr std::array<double, 5> damage{0.0, -0.0, NAN, HUGE_VAL, -HUGE_VAL};
  return values == Values::damaged && random % 199 < damage.size() ? damage[random % 199] : bell;
}

/// A float of fewer bits, rounded towards zero. What is too small for a normal number becomes zero.
std::uint64_t narrow_float(double value, int exponent_bits, int mantissa_bits) {
  const auto bits = std::bit_cast<std::uint64_t>(std::fabs(value));
  const std::uint64_t sign = std::uint64_t{1} << (exponent_bits + mantissa_bits);
  if (std::isnan(value)) return sign - 1;
  const std::uint64_t too_small = std::uint64_t{1024U - (1U << (exponent_bits - 1))} << mantissa_bits;
  const std::uint64_t lowest_normal = std::uint64_t{1} << mantissa_bits;
  const std::uint64_t shortened = bits >> (52 - mantissa_bits);
  const std::uint64_t magnitude = shortened < too_small + lowest_normal ? 0 : shortened - too_small;
  return std::min(magnitude, sign - lowest_normal) | (std::signbit(value) ? sign : 0);
}

std::uint64_t encode(double value, DType dtype) {
  switch (dtype) {
    case DType::float64:
      return std::bit_cast<std::uint64_t>(value);
    case DType::float32:
      return narrow_float(value, 8, 23);
    case DType::bfloat16:
      return narrow_float(value, 8, 7);
    case DType::float16:
      return narrow_float(value, 5, 10);
    case DType::float8_e5m2:
      return narrow_float(value, 5, 2);
    case DType::float8_e4m3:
      return narrow_float(value, 4, 3);
    default:
      return std::isfinite(value) ? std::llround(std::ldexp(value, 4 * static_cast<int>(size_of(dtype)))) : 1;
  }
}

}  // namespace

Tensor sample(Values values, DType dtype, std::int64_t size, const Stream& stream) {
  const Tensor tensor = Tensor::empty({size}, dtype);
  const std::size_t width = size_of(dtype);
  std::mt19937_64 random{static_cast<std::uint64_t>(size)};
  for (std::int64_t index = 0; index < size; ++index) {
    const std::uint64_t bits = values == Values::bits ? random() : encode(value_from(values, random()), dtype);
    std::memcpy(static_cast<std::byte*>(tensor.data()) + index * width, &bits, width);
  }
  return tensor.to(stream);
}

}  // namespace spotter::cli
