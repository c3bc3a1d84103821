#pragma once

// Optimizers from Chainer's names for them.

#include <spotter/nn.hpp>

#include "support/golden.hpp"

namespace spotter::test {

inline nn::UpdateRule recorded_rule(const std::string& name, const nlohmann::json& h) {
  if (name == "SGD") return nn::SGD{h["lr"]};
  if (name == "MomentumSGD") return nn::MomentumSGD{h["lr"], h["momentum"]};
  if (name == "NesterovAG") return nn::NesterovAG{h["lr"], h["momentum"]};
  if (name == "AdaGrad") return nn::AdaGrad{h["lr"], h["eps"]};
  if (name == "RMSprop") return nn::RMSprop{h["lr"], h["alpha"], h["eps"], h["eps_inside_sqrt"]};
  if (name == "Adam" && h["eta"] == 1 && h["weight_decay_rate"] == 0)
    return nn::Adam{h["alpha"], h["beta1"], h["beta2"], h["eps"], h["amsgrad"]};
  return nn::AdamW{h["alpha"], h["beta1"], h["beta2"], h["eps"], h["eta"], h["weight_decay_rate"], h["amsgrad"]};
}

inline std::vector<nn::Hook> recorded_hooks(const nlohmann::json& recorded) {
  std::vector<nn::Hook> hooks;
  for (const auto& hook : recorded) {
    if (hook["hook"] == "WeightDecay") {
      hooks.emplace_back(nn::WeightDecay{hook["rate"]});
    } else if (hook["hook"] == "Lasso") {
      hooks.emplace_back(nn::Lasso{hook["rate"]});
    } else if (hook["hook"] == "GradientClipping") {
      hooks.emplace_back(nn::GradientClipping{hook["threshold"]});
    } else {
      hooks.emplace_back(nn::GradientHardClipping{hook.at("lower_bound"), hook.at("upper_bound")});
    }
  }
  return hooks;
}

}  // namespace spotter::test
