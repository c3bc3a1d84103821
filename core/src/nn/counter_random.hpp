#pragma once

// Random numbers as functions of a key and a counter, so that any thread of any device can compute any of them.

#include <cmath>
#include <cstdint>

#include "runtime/elements.hpp"

namespace spotter::detail::nn {

using namespace runtime;

/// The output of the SplitMix64 generator at a position of the sequence that `key` starts.
SPOTTER_HOST_DEVICE inline std::uint64_t random_bits(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

/// What a seed is used for. The same seed gives unrelated numbers for each.
enum class Purpose : std::uint8_t { draws, shuffle, noise };

SPOTTER_HOST_DEVICE inline std::uint64_t random_key(std::uint64_t seed, Purpose purpose, std::uint64_t counter) {
  return random_bits(random_bits(seed, static_cast<std::uint64_t>(purpose)), counter);
}

SPOTTER_HOST_DEVICE inline float random_uniform(std::uint64_t key, std::uint64_t counter) {
  return static_cast<float>(random_bits(key, counter) >> 40) * 0x1p-24F;
}

/// By the Box-Muller transform, in double so that devices agree once the result is rounded to float.
SPOTTER_HOST_DEVICE inline double random_normal(std::uint64_t key, std::uint64_t counter) {
  constexpr double turn = 6.283185307179586;
  const std::uint64_t bits = random_bits(key, counter);
  const double radius = std::sqrt(-2 * std::log(static_cast<double>((bits >> 32) + 1) * 0x1p-32));
  return radius * std::cos(turn * static_cast<double>(bits & 0xffffffffU) * 0x1p-32);
}

/// Where a random permutation of [0, size) sends `index`: a Feistel network, applied until its result is in range.
SPOTTER_HOST_DEVICE inline std::uint64_t permuted(std::uint64_t index, std::uint64_t size, std::uint64_t key) {
  constexpr int rounds = 8;
  int half = 3;  // Narrower halves make some permutations of a tiny set likelier than others.
  while ((size - 1) >> 2 * half != 0) ++half;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    for (int round = 0; round < rounds; ++round) {
      const std::uint64_t low = index & mask;
      index = low << half | ((index >> half ^ random_bits(key, low * rounds + round)) & mask);
    }
  } while (index >= size);
  return index;
}

}  // namespace spotter::detail::nn
