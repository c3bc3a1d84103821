#pragma once

#include <cmath>
#include <spotter/extensions/diagnosis.hpp>

namespace spotter::detail::health {

/// The norm of all the tensors together.
inline double total_norm(const std::vector<TensorHealth>& tensors) {
  double sum = 0;
  for (const TensorHealth& tensor : tensors) sum += tensor.l2 > 0 ? tensor.l2 * tensor.l2 : 0;
  return std::sqrt(sum);
}

/// Tells the two kinds of gradient apart that are tiny beside the model's largest. One that vanishes does so through
/// whole layers. One that is zero but for rounding, as for a bias that a softmax or a batch norm cancels, belongs to a
/// small tensor between healthy ones.
class FaintGradients {
 public:
  FaintGradients(const HealthSample& sample, const HealthThresholds& limits)
      : grads_{sample.grad}, limit_{limits.vanishing_gradient} {
    for (const TensorHealth& grad : grads_) {
      largest_rms_ = std::fmax(largest_rms_, grad.rms);
      largest_size_ = std::fmax(largest_size_, size_of(grad));
    }
  }

  [[nodiscard]] double largest_rms() const { return largest_rms_; }
  [[nodiscard]] bool vanishes(std::size_t row) const { return is_faint(row) && !is_rounding(row); }

  [[nodiscard]] bool is_rounding(std::size_t row) const {
    return is_faint(row) && size_of(grads_[row]) < 0.99 * largest_size_ && !is_faint(row - 1) && !is_faint(row + 1);
  }

 private:
  /// From the moments, so that it needs no counts.
  static double size_of(const TensorHealth& grad) { return grad.l2 / grad.rms * (grad.l2 / grad.rms); }

  /// Unused rows of an embedding do not make its gradient faint.
  [[nodiscard]] bool is_faint(std::size_t row) const {
    if (row >= grads_.size()) return false;
    const TensorHealth& grad = grads_[row];
    const double rms = std::fmax(grad.rms, grad.l2 / std::sqrt(grad.nonzeros));
    return rms > 0 && rms < limit_ * largest_rms_;
  }

  std::span<const TensorHealth> grads_;
  double limit_;
  double largest_rms_ = 0;
  double largest_size_ = 0;
};

}  // namespace spotter::detail::health
