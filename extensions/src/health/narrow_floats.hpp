#pragma once

#include <cmath>
#include <numbers>
#include <spotter/extensions/diagnosis.hpp>

namespace spotter::detail::health {

/// Whether most of some tensors are 16-bit floats, and what that does to small updates. A report does not hold their
/// type, but a minimum and a maximum are elements, and few numbers of float32 fit in 11 bits.
class NarrowFloats {
 public:
  explicit NarrowFloats(const std::vector<TensorHealth>& tensors) {
    for (const int bits : {float16_bits, bfloat16_bits}) {
      int votes = 0;
      for (const TensorHealth& data : tensors) {
        if (data.min < data.max) votes += fits(data, bits) ? 1 : -1;
      }
      if (votes > 0) bits_ = bits;
    }
  }

  [[nodiscard]] bool includes(const TensorHealth& data) const { return bits_ > 0 && fits(data, bits_); }
  [[nodiscard]] bool are_float16() const { return bits_ == float16_bits; }
  [[nodiscard]] const char* type() const { return bits_ == bfloat16_bits ? "bfloat16" : "float16"; }

  /// No smaller step changes a weight of this value.
  [[nodiscard]] double least_step(double weight) const { return std::ldexp(std::abs(weight), -bits_ - 1); }

  /// The usual bound of one step: the rate for Adam and its kin, and for SGD the gradient times ten for momentum.
  static double step_of(double rate, const TensorHealth& grad) { return rate * std::fmax(1, 10 * grad.rms); }

  /// The share of normally distributed weights that half of that step leaves as they are. NaN without a rate.
  [[nodiscard]] double likely_lost(const TensorHealth& data, const TensorHealth& grad, double rate) const {
    return std::erfc(step_of(rate, grad) / 2 / least_step(data.rms) / std::numbers::sqrt2);
  }

 private:
  static constexpr int bfloat16_bits = 8, float16_bits = 11;

  static bool fits(double number, int bits) {
    int exponent = 0;
    const double significand = std::ldexp(std::frexp(number, &exponent), bits);
    return significand == std::floor(significand);
  }
  static bool fits(const TensorHealth& data, int bits) { return fits(data.min, bits) && fits(data.max, bits); }

  int bits_ = 0;
};

}  // namespace spotter::detail::health
