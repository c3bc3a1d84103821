#pragma once

// An ordinary LibTorch model, which knows nothing of Spotter.

#include <torch/nn.h>

struct ConvNet : torch::nn::Module {
  torch::Tensor forward(torch::Tensor x) {
    x = x.view({-1, 1, 28, 28}).contiguous(torch::MemoryFormat::ChannelsLast);
    x = torch::relu(torch::max_pool2d(bn1(conv1(x)), 2));
    x = torch::relu(torch::max_pool2d(bn2(conv2(x)), 2));
    return fc2(dropout(torch::relu(fc1(x.flatten(1)))));
  }

  /// Batch normalisation would cancel a bias.
  static torch::nn::Conv2d convolution(int inputs, int outputs) {
    return torch::nn::Conv2d{torch::nn::Conv2dOptions{inputs, outputs, 3}.padding(1).bias(false)};
  }

  torch::nn::Conv2d conv1 = register_module("conv1", convolution(1, 32));
  torch::nn::BatchNorm2d bn1 = register_module("bn1", torch::nn::BatchNorm2d{32});
  torch::nn::Conv2d conv2 = register_module("conv2", convolution(32, 64));
  torch::nn::BatchNorm2d bn2 = register_module("bn2", torch::nn::BatchNorm2d{64});
  torch::nn::Linear fc1 = register_module("fc1", torch::nn::Linear{64 * 7 * 7, 64});
  torch::nn::Dropout dropout = register_module("dropout", torch::nn::Dropout{0.1});
  torch::nn::Linear fc2 = register_module("fc2", torch::nn::Linear{64, 10});
};
