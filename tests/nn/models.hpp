#pragma once

#include <spotter/nn.hpp>

#include "support/runs.hpp"

namespace spotter::test {

/// Three inputs, four hidden units and three classes.
inline nn::Sequential small_model(const Stream& stream = device(), std::int64_t hidden = 4) {
  nn::Sequential model{stream, {.seed = 1}};
  model.add("l1", nn::Linear{3, hidden});
  model.add("relu", nn::ReLU{});
  model.add("l2", nn::Linear{hidden, 3});
  return model;
}

inline nn::Dataset small_data(std::int64_t size, const Stream& stream = device()) {
  std::vector<std::int32_t> labels(size);
  for (std::int64_t index = 0; index < size; ++index) labels[index] = static_cast<std::int32_t>(index % 3);
  return {nn::Random{2}.normal({size, 3}, stream), Tensor::from(labels, {size}, stream)};
}

inline Numbers all_weights(const Model& model) {
  Numbers all;
  for (const Parameter& parameter : model.parameters()) {
    for (const double value : parameter.data.to_host()) all.push_back(value);
  }
  return all;
}

}  // namespace spotter::test
