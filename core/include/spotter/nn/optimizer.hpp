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
  double lr = 0.01;
};

/// v = momentum v - lr g; p += v
struct MomentumSGD {
  double lr = 0.01;
  double momentum = 0.9;
};

/// v = momentum v - lr g; p += momentum v - lr g
struct NesterovAG {
  double lr = 0.01;
  double momentum = 0.9;
};

/// h += g²; p -= lr g / (√h + eps)
struct AdaGrad {
  double lr = 0.001;
  double eps = 1e-8;
};

/// s = alpha s + (1 - alpha) g²; p -= lr g / (√s + eps)
struct RMSprop {
  double lr = 0.01;
  double alpha = 0.99;
  double eps = 1e-8;
  /// Divide by √(s + eps) instead.
  bool eps_inside_sqrt = false;
};

/// With running means m of g and v of g², after t updates: p -= lr √(1 - beta2^t) / (1 - beta1^t) m / (√v + eps)
struct Adam {
  double lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// Divide by the largest v so far.
  bool amsgrad = false;
};

/// p -= eta (Adam's step + weight_decay_rate p). Unlike PyTorch's, the decay is not multiplied by lr.
struct AdamW {
  double lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double eta = 1;
  double weight_decay_rate = 0;
  bool amsgrad = false;
};

using UpdateRule = std::variant<SGD, MomentumSGD, NesterovAG, AdaGrad, RMSprop, Adam, AdamW>;

/// g += rate p
struct WeightDecay {
  double rate = 0;
};

/// g += rate sign(p)
struct Lasso {
  double rate = 0;
};

/// Scales the gradients down so that their joint L2 norm is at most `threshold`. If that norm is not finite, it scales
/// nothing and the update is skipped, without a wait for the device.
struct GradientClipping {
  double threshold = 1;
};

/// Clamps each element of g.
struct GradientHardClipping {
  double lower = -1;
  double upper = 1;
};

/// Adds Gaussian noise of variance eta / (1 + t)^0.55 to g, after t updates.
struct GradientNoise {
  double eta = 0.01;
  std::uint64_t seed = 0;
};

/// For each tensor: g = r (g + weight_decay p), where r = ‖p‖ / (eps + ‖g‖ + weight_decay ‖p‖) if ‖p‖ > threshold,
/// and 1 otherwise.
struct GradientLARS {
  double threshold = 0.01;
  double weight_decay = 0;
  double eps = 1e-9;
};

/// Skips the later hooks and the update if any gradient holds a NaN or an infinity. The device decides, so nothing
/// waits.
struct NonFiniteGuard {};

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
  Optimizer(Optimizer&&) noexcept = default;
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
