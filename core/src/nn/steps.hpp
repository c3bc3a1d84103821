#pragma once

// The arithmetic of update rules and gradient hooks, written once for both devices. A back end calls a step for each
// element of each weight.

#include <cfloat>
#include <cmath>
#include <variant>

#include "nn/operations.hpp"

namespace spotter::detail::nn {

/// One weight, as a step sees it.
struct Slot {
  static constexpr int most_states = 3;

  float* data;
  float* grad;
  float* state[most_states];
  std::int64_t size;
  /// Among the weights of this update.
  int index;
  /// Adam's bias correction.
  float correction;
};

/// The state of a dead unit decays into denormals, which are a hundred times slower on many CPUs.
SPOTTER_HOST_DEVICE inline float flushed(float state) { return std::fabs(state) < FLT_MIN ? 0 : state; }

struct SgdStep {
  float lr;

  SPOTTER_HOST_DEVICE void operator()(const Slot& w, std::int64_t i) const { w.data[i] -= lr * w.grad[i]; }
};

struct MomentumStep {
  float lr, momentum;
  bool nesterov;

  SPOTTER_HOST_DEVICE void operator()(const Slot& w, std::int64_t i) const {
    const float descent = lr * w.grad[i];
    const float velocity = w.state[0][i] = flushed(momentum * w.state[0][i] - descent);
    w.data[i] += nesterov ? momentum * velocity - descent : velocity;
  }
};

/// AdaGrad and RMSprop: s = keep s + take g².
struct RootSquareStep {
  float lr, keep, take, eps_inside, eps_outside;

  SPOTTER_HOST_DEVICE void operator()(const Slot& w, std::int64_t i) const {
    const float g = w.grad[i];
    const float squares = w.state[0][i] = flushed(keep * w.state[0][i] + take * g * g);
    w.data[i] -= lr * g / (std::sqrt(squares + eps_inside) + eps_outside);
  }
};

template <bool amsgrad>
struct AdamStep {
  float lr, take1, take2, eps, decay;

  SPOTTER_HOST_DEVICE void operator()(const Slot& w, std::int64_t i) const {
    const float g = w.grad[i];
    const float m = w.state[0][i] = flushed(w.state[0][i] + take1 * (g - w.state[0][i]));
    float v = w.state[1][i] = flushed(w.state[1][i] + take2 * (g * g - w.state[1][i]));
    if constexpr (amsgrad) v = w.state[2][i] = v < w.state[2][i] ? w.state[2][i] : v;
    w.data[i] -= lr * w.correction * m / (std::sqrt(v) + eps) + decay * w.data[i];
  }
};

struct DecayStep {
  float rate;
  bool by_sign;

  SPOTTER_HOST_DEVICE void operator()(const Slot& w, std::int64_t i) const {
    const float p = w.data[i];
    w.grad[i] += rate * (!by_sign ? p : p > 0 ? 1.0F : p < 0 ? -1.0F : 0.0F);
  }
};

struct ClipStep {
  const double* norm;
  double threshold;

  SPOTTER_HOST_DEVICE void operator()(const Slot& w, std::int64_t i) const {
    w.grad[i] *= *norm > threshold ? static_cast<float>(threshold / *norm) : 1;
  }
};

struct ClampStep {
  float lower, upper;

  SPOTTER_HOST_DEVICE void operator()(const Slot& w, std::int64_t i) const {
    const float g = w.grad[i];
    w.grad[i] = g < lower ? lower : g > upper ? upper : g;
  }
};

struct NoiseStep {
  std::uint64_t key;
  double deviation;

  SPOTTER_HOST_DEVICE void operator()(const Slot& w, std::int64_t i) const {
    w.grad[i] += static_cast<float>(deviation * random_normal(random_bits(key, w.index), i));
  }
};

struct LarsStep {
  const Norms* norms;
  double threshold, decay, eps;

  SPOTTER_HOST_DEVICE void operator()(const Slot& w, std::int64_t i) const {
    const Norms own = norms[w.index];
    const double rate = own.data > threshold ? own.data / (eps + own.grad + decay * own.data) : 1;
    w.grad[i] = static_cast<float>(rate) * (w.grad[i] + static_cast<float>(decay) * w.data[i]);
  }
};

using Step = std::variant<SgdStep, MomentumStep, RootSquareStep, AdamStep<false>, AdamStep<true>, DecayStep, ClipStep,
                          ClampStep, NoiseStep, LarsStep>;

/// A step is skipped if it has a guard, in the device's memory, that is not finite.
SPOTTER_HOST_DEVICE inline bool allows(const double* guard) { return guard == nullptr || std::fabs(*guard) <= DBL_MAX; }

}  // namespace spotter::detail::nn
