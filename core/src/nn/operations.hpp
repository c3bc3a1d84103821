#pragma once

// The arithmetic of layers, losses and batches, written once for both devices. A back end calls an operation for each
// row and column of a grid, in any order.

#include <cmath>
#include <limits>
#include <variant>

#include "nn/counter_random.hpp"

namespace spotter::detail::nn {

struct Rectify {
  float* output;
  const float* input;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const { output[i] = input[i] <= 0 ? 0 : input[i]; }
};

struct RectifyGradient {
  float* result;
  const float* gradient;
  const float* output;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const {
    const float passed = gradient[i];
    result[i] = output[i] <= 0 ? 0 : passed;
  }
};

/// Multiplies the values by `slope` where `signs` is not positive: a leaky ReLU, and its gradient.
struct Leak {
  float* result;
  const float* values;
  const float* signs;
  float slope;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const {
    result[i] = values[i] * (signs[i] > 0 ? 1 : slope);
  }
};

SPOTTER_HOST_DEVICE inline float logistic(float x) { return 1 / (1 + std::exp(-x)); }

/// The logistic function, or tanh.
struct Squash {
  float* output;
  const float* input;
  bool sigmoid;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const {
    output[i] = sigmoid ? logistic(input[i]) : std::tanh(input[i]);
  }
};

struct SquashGradient {
  float* result;
  const float* gradient;
  const float* output;
  bool sigmoid;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const {
    result[i] = gradient[i] * (1 - output[i]) * (sigmoid ? output[i] : 1 + output[i]);
  }
};

struct Drop {
  float* result;
  const float* values;
  const float* draws;
  float ratio, gain;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const {
    result[i] = values[i] * (draws[i] < ratio ? 0 : gain);
  }
};

/// (value - mean) * scale for each column. `mean` may be null.
struct Rescale {
  float* result;
  const float* values;
  const float* mean;
  const float* scale;
  std::int64_t width;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t row, std::int64_t column) const {
    const std::int64_t i = row * width + column;
    result[i] = (values[i] - (mean != nullptr ? mean[column] : 0)) * scale[column];
  }
};

struct RepeatRow {
  float* matrix;
  const float* values;
  std::int64_t width;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t row, std::int64_t column) const {
    matrix[row * width + column] = values[column];
  }
};

/// result = factor * values, which may be the same memory.
struct Scale {
  float* result;
  const float* values;
  float factor;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const { result[i] = factor * values[i]; }
};

struct Accumulate {
  float* total;
  const float* values;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const { total[i] += values[i]; }
};

struct DrawNormal {
  float* values;
  std::uint64_t key;
  double deviation;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const {
    values[i] = static_cast<float>(deviation * random_normal(key, i));
  }
};

struct DrawUniform {
  float* values;
  std::uint64_t key;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const { values[i] = random_uniform(key, i); }
};

/// The examples of a batch that starts after `first` others.
struct ChooseExamples {
  std::int64_t* examples;
  std::int64_t first;
  std::int64_t size;
  bool shuffle;
  std::uint64_t seed;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const {
    const std::int64_t position = (first + i) % size;
    const std::uint64_t key = random_key(seed, Purpose::shuffle, (first + i) / size);
    examples[i] = shuffle ? static_cast<std::int64_t>(permuted(position, size, key)) : position;
  }
};

struct InputScale {
  float factor = 1;
  float offset = 0;
};

/// Copies chosen rows as scaled floats, or as int32 that saturates.
template <class Target, class Stored>
struct TakeRows {
  Target* target;
  const Stored* source;
  const std::int64_t* rows;
  std::int64_t width;
  InputScale scale;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t row, std::int64_t column) const {
    const auto value = to_real(source[rows[row] * width + column]);
    if constexpr (std::is_same_v<Target, float>) {
      target[row * width + column] = static_cast<float>(value) * scale.factor + scale.offset;
    } else {
      target[row * width + column] =
          static_cast<Target>(std::fmax(std::fmin(double{value}, 2147483647.0), -2147483648.0));
    }
  }
};

/// One example in each column of the grid.
struct CrossEntropy {
  /// For each example, its loss and 1 if it was predicted right; or, for a label out of range, that label and -1.
  static constexpr std::int64_t results_each = 2;

  double* results;
  float* gradient;
  const float* scores;
  const std::int32_t* labels;
  std::int64_t classes;
  float weight;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t example) const {
    const float* const own = scores + example * classes;
    float* const slopes = gradient + example * classes;
    const std::int32_t label = labels[example];
    std::int64_t best = 0;
    for (std::int64_t c = 1; c < classes; ++c) best = own[c] > own[best] ? c : best;
    float total = 0;
    for (std::int64_t c = 0; c < classes; ++c) total += slopes[c] = std::exp(own[c] - own[best]);
    for (std::int64_t c = 0; c < classes; ++c) slopes[c] = (slopes[c] / total - (c == label ? 1.0F : 0.0F)) * weight;

    const bool valid = label >= 0 && label < classes;
    results[example * results_each] = valid ? double{std::log(total) + (own[best] - own[label])} : label;
    results[example * results_each + 1] = !valid ? -1 : best == label && total == total ? 1 : 0;
  }
};

/// The loss of each output against its own target, and `weight` times its slope.
struct Compare {
  enum class Measure : std::uint8_t { absolute, squared, logistic };

  float* losses;
  float* gradient;
  const float* outputs;
  const void* targets;
  bool integer_targets;
  Measure measure;
  float weight;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t i) const {
    const float y = outputs[i];
    const float t = integer_targets ? static_cast<float>(static_cast<const std::int32_t*>(targets)[i])
                                    : static_cast<const float*>(targets)[i];
    const float error = y - t;
    if (measure == Measure::absolute) {
      losses[i] = std::fabs(error);
      gradient[i] = error > 0 ? weight : error < 0 ? -weight : error;
    } else if (measure == Measure::squared) {
      losses[i] = error * error;
      gradient[i] = 2 * weight * error;
    } else {
      losses[i] = ((y > 0 ? 1.0F : 0.0F) - t) * y + std::log1p(std::exp(-std::fabs(y)));
      gradient[i] = weight * (logistic(y) - t);
    }
  }
};

/// Sums of squares come in this many parts for each weight, so that a GPU can spread the work.
inline constexpr int square_parts = 16;

struct Norms {
  double data, grad;
};

/// From the parts to the norms of each weight, followed by those of all weights together. The grid has one cell.
struct FinishNorms {
  Norms* norms;
  const Norms* squares;
  std::int64_t weights;

  SPOTTER_HOST_DEVICE void operator()(std::int64_t, std::int64_t) const {
    Norms all{};
    for (std::int64_t weight = 0; weight < weights; ++weight) {
      Norms own{};
      for (int part = 0; part < square_parts; ++part) {
        own.data += squares[weight * square_parts + part].data;
        own.grad += squares[weight * square_parts + part].grad;
      }
      norms[weight] = {std::sqrt(own.data), std::sqrt(own.grad)};
      all = {all.data + own.data, all.grad + own.grad};
    }
    norms[weights] = {std::sqrt(all.data), std::sqrt(all.grad)};
  }
};

using Operation = std::variant<Rectify, RectifyGradient, Leak, Squash, SquashGradient, Drop, Rescale, RepeatRow, Scale,
                               Accumulate, DrawNormal, DrawUniform, ChooseExamples, CrossEntropy, Compare, FinishNorms>;

}  // namespace spotter::detail::nn
