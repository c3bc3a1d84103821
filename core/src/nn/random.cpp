#include <spotter/nn/random.hpp>

#include "nn/backend.hpp"

namespace spotter::nn {

using namespace detail::nn;

std::uint64_t Random::next_key() {
  const std::uint64_t key = random_key(seed_, Purpose::draws, draws_++);
  return rank_ == 0 ? key : random_bits(~key, rank_);
}

Tensor Random::normal(const Shape& shape, const Stream& stream, double deviation) {
  Tensor values = Tensor::empty(shape, DType::float32, stream);
  run_each(DrawNormal{values.data<float>(), next_key(), deviation}, values.size(), stream);
  return values;
}

Tensor Random::uniform(const Shape& shape, const Stream& stream) {
  Tensor values = Tensor::empty(shape, DType::float32, stream);
  run_each(DrawUniform{values.data<float>(), next_key()}, values.size(), stream);
  return values;
}

void Random::serialize(const Serializer& fields) {
  fields("seed", seed_);
  fields("draws", draws_);
}

}  // namespace spotter::nn
