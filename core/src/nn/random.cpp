#include <spotter/nn/random.hpp>

#include "nn/backend.hpp"

namespace spotter::nn {

Tensor Random::normal(const Shape& shape, const Stream& stream, double deviation) {
  Tensor values = Tensor::empty(shape, DType::float32, stream);
  run_each(DrawNormal{values.data<float>(), random_key(seed_, Purpose::draws, draws_++), deviation}, values.size(),
           stream);
  return values;
}

Tensor Random::uniform(const Shape& shape, const Stream& stream) {
  Tensor values = Tensor::empty(shape, DType::float32, stream);
  run_each(DrawUniform{values.data<float>(), random_key(seed_, Purpose::draws, draws_++)}, values.size(), stream);
  return values;
}

void Random::serialize(Serializer& fields) {
  fields("seed", seed_);
  fields("draws", draws_);
}

}  // namespace spotter::nn
