#pragma once

#include <cstdint>
#include <spotter/runtime/tensor.hpp>
#include <spotter/training/serializer.hpp>

namespace spotter::nn {

/// A counter-based generator: a draw depends only on the seed and on how many draws came before it, so it is the same
/// on every device and after a resume. Draws are float32 and do not block.
class SPOTTER_API Random {
 public:
  /// Generators with one seed give the same draws.
  explicit Random(std::uint64_t seed = 0) : seed_{seed} {}

  /// Gaussian values with mean 0.
  [[nodiscard]] Tensor normal(const Shape& shape, const Stream& stream = {}, double deviation = 1);

  /// Values in [0, 1).
  [[nodiscard]] Tensor uniform(const Shape& shape, const Stream& stream = {});

  /// Gives each rank of a job its own draws from one saved state. Those of rank 0 are the usual ones.
  void set_rank(int rank) { rank_ = static_cast<std::uint64_t>(rank); }

  /// Saves or restores the seed and the number of draws.
  void serialize(const Serializer& fields);

 private:
  [[nodiscard]] std::uint64_t next_key();

  std::uint64_t seed_;
  std::uint64_t rank_ = 0;
  std::uint64_t draws_ = 0;
};

}  // namespace spotter::nn
