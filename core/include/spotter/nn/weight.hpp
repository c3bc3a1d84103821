#pragma once

#include <memory>
#include <optional>
#include <spotter/runtime/tensor.hpp>
#include <string>
#include <vector>

namespace spotter::detail::nn {
class GradientTarget;
}

namespace spotter::nn {

/// A trained float32 tensor with its gradient. Copies are the same weight, so giving one to two layers ties them.
class SPOTTER_API Weight {
 public:
  /// Shares the memory of `data`. Throws ArgumentError unless it is float32.
  explicit Weight(Tensor data);

  /// The weight's own memory, so writing to it changes the weight.
  [[nodiscard]] const Tensor& data() const;

  /// Absent while the weight is frozen, and until a backward pass has reached it.
  [[nodiscard]] std::optional<TensorView> grad() const;

  /// Adds a tensor of the weight's shape and device to the gradient. Does nothing while the weight is frozen.
  void add_grad(const TensorView& gradient) const;

  /// Makes the gradient absent. Its memory is kept for the next one.
  void clear_grad() const;

  /// A frozen weight has no gradient, so optimizers and their hooks leave it alone.
  void freeze(bool frozen = true) const;
  /// Whether freeze() is in effect, on this or any copy.
  [[nodiscard]] bool frozen() const;

  /// Moves the data and the gradient. Blocks only when they leave a GPU.
  void move_to(const Stream& stream) const;

  friend bool operator==(const Weight&, const Weight&) = default;

 private:
  friend class detail::nn::GradientTarget;
  struct State;
  std::shared_ptr<State> state_;
};

/// A weight with the name that reports and snapshots give it.
struct NamedWeight {
  /// Such as "W" within a layer, and "l1/W" within a model.
  std::string name;
  /// Shared with the layer that uses it.
  Weight weight;
};

/// The weights of a layer or a model, in order.
using Weights = std::vector<NamedWeight>;

}  // namespace spotter::nn
