#pragma once

// Update rules and gradient hooks, with Chainer's formulas and defaults. Below, p is a weight and g its gradient.

#include <concepts>
#include <memory>
#include <optional>
#include <spotter/nn/weight.hpp>
#include <spotter/runtime/value.hpp>
#include <spotter/training/model.hpp>
#include <string_view>
#include <variant>
#include <vector>

namespace spotter::nn {

/// p -= lr g
struct SGD {
  /// The learning rate.
  double lr = 0.01;
};

/// v = momentum v - lr g; p += v
struct MomentumSGD {
  /// The learning rate.
  double lr = 0.01;
  /// The share of the velocity v that each update keeps.
  double momentum = 0.9;
};

/// v = momentum v - lr g; p += momentum v - lr g
struct NesterovAG {
  /// The learning rate.
  double lr = 0.01;
  /// The share of the velocity v that each update keeps.
  double momentum = 0.9;
};

/// h += g²; p -= lr g / (√h + eps)
struct AdaGrad {
  /// The learning rate.
  double lr = 0.001;
  /// Keeps the divisor away from zero.
  double eps = 1e-8;
};

/// s = alpha s + (1 - alpha) g²; p -= lr g / (√s + eps)
struct RMSprop {
  /// The learning rate.
  double lr = 0.01;
  /// The decay of the running mean s.
  double alpha = 0.99;
  /// Keeps the divisor away from zero.
  double eps = 1e-8;
  /// Divide by √(s + eps) instead.
  bool eps_inside_sqrt = false;
};

/// With running means m of g and v of g², after t updates: p -= lr √(1 - beta2^t) / (1 - beta1^t) m / (√v + eps)
struct Adam {
  /// The learning rate.
  double lr = 0.001;
  /// The decay of the running mean m.
  double beta1 = 0.9;
  /// The decay of the running mean v.
  double beta2 = 0.999;
  /// Keeps the divisor away from zero.
  double eps = 1e-8;
  /// Divide by the largest v so far.
  bool amsgrad = false;
};

/// p -= eta (Adam's step + weight_decay_rate p). Unlike PyTorch's, the decay is not multiplied by lr.
struct AdamW {
  /// The learning rate of Adam's step.
  double lr = 0.001;
  /// The decay of the running mean of g.
  double beta1 = 0.9;
  /// The decay of the running mean of g².
  double beta2 = 0.999;
  /// Keeps the divisor away from zero.
  double eps = 1e-8;
  /// Multiplies the step and the decay alike, so schedule this to change both.
  double eta = 1;
  /// The share of each weight that an update takes off, before `eta`.
  double weight_decay_rate = 0;
  /// Divide by the largest running mean of g² so far.
  bool amsgrad = false;
};

/// Any of the rules that an Optimizer can apply.
using UpdateRule = std::variant<SGD, MomentumSGD, NesterovAG, AdaGrad, RMSprop, Adam, AdamW>;

/// g += rate p
struct WeightDecay {
  /// The coefficient of the L2 penalty.
  double rate = 0;
};

/// g += rate sign(p)
struct Lasso {
  /// The coefficient of the L1 penalty.
  double rate = 0;
};

/// Scales the gradients down so that their joint L2 norm is at most `threshold`. If that norm is not finite, it scales
/// nothing and the update is skipped, without a wait for the device.
struct GradientClipping {
  /// Gradients with a smaller joint norm stay as they are.
  double threshold = 1;
};

/// Clamps each element of g.
struct GradientHardClipping {
  /// Smaller elements become this.
  double lower = -1;
  /// Greater elements become this.
  double upper = 1;
};

/// Adds Gaussian noise of variance eta / (1 + t)^0.55 to g, after t updates.
struct GradientNoise {
  /// The variance at the first update.
  double eta = 0.01;
  /// The same seed gives the same noise.
  std::uint64_t seed = 0;
};

/// For each tensor: g = r (g + weight_decay p), where r = ‖p‖ / (eps + ‖g‖ + weight_decay ‖p‖) if ‖p‖ > threshold,
/// and 1 otherwise.
struct GradientLARS {
  /// A tensor with no greater norm is not rescaled.
  double threshold = 0.01;
  /// The coefficient of an L2 penalty, which the ratio r takes into account.
  double weight_decay = 0;
  /// Keeps the divisor away from zero.
  double eps = 1e-9;
};

/// Skips the later hooks and the update if any gradient holds a NaN or an infinity. The device decides, so nothing
/// waits.
struct NonFiniteGuard {};

/// Any of the edits that an Optimizer can make to the gradients before its rule.
using Hook = std::variant<WeightDecay, Lasso, GradientClipping, GradientHardClipping, GradientNoise, GradientLARS,
                          NonFiniteGuard>;

/// A rule, the hooks that edit the gradients before it, and the state that it keeps for each weight by name.
class SPOTTER_API Optimizer {
 public:
  /// The hooks run in the order given. Throws ArgumentError for a value out of range.
  template <std::convertible_to<UpdateRule> Rule>
  Optimizer(Rule rule, const std::vector<Hook>& hooks = {}) : state_{make_state(rule, hooks)} {}

  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  /// Takes over the state. The source may then only be destroyed or assigned to.
  Optimizer(Optimizer&&) noexcept = default;
  /// Drops its own state, and takes over the other's.
  Optimizer& operator=(Optimizer&&) noexcept = default;
  ~Optimizer() = default;

  /// Runs the hooks and then the rule, once over each weight that has a gradient. Does not block.
  void update(const Weights& weights);

  /// The norm that GradientClipping or NonFiniteGuard found in the last update, before any clipping. Does not block.
  [[nodiscard]] std::optional<Value> gradient_norm() const;

  /// The tensors that it keeps for those of these weights that it has updated, under PyTorch's names.
  [[nodiscard]] std::vector<StateTensor> state(const Weights& weights) const;

  /// The rule's numbers, by the names of its fields.
  [[nodiscard]] Hyperparameters hyperparameters() const;

  /// Throws ArgumentError for an unknown name or a value out of range.
  void set_hyperparameter(std::string_view name, double value);

  /// The hyperparameters, the counters and the state of these weights. Refuses what another rule saved.
  void serialize(const Serializer& fields, const Weights& weights);

 private:
  struct State;
  static std::shared_ptr<State> make_state(UpdateRule rule, std::vector<Hook> hooks);

  std::shared_ptr<State> state_;
};

}  // namespace spotter::nn
