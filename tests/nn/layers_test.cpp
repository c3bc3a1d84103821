#include <cmath>

#include "nn/models.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

nn::Loss loss_of(nn::Sequential& model, const nn::Batch& batch) {
  return nn::softmax_cross_entropy(model.forward(batch.x), batch.t);
}

Numbers finite_differences(const TensorView& tensor, nn::Sequential& model, const nn::Batch& batch) {
  constexpr float step = 1e-3F;
  std::vector<float> values = tensor.to_host<float>();
  const auto loss_with = [&](float& value, float changed) {
    const float before = std::exchange(value, changed);
    tensor.copy_from(TensorView{values}.reshape(tensor.shape()));
    const double loss = loss_of(model, batch).metrics[0].second.item();
    value = before;
    tensor.copy_from(TensorView{values}.reshape(tensor.shape()));
    return loss;
  };
  Numbers slopes;
  slopes.reserve(values.size());
  for (float& value : values)
    slopes.push_back((loss_with(value, value + step) - loss_with(value, value - step)) / (2 * step));
  return slopes;
}

}  // namespace

TEST_CASE("gradients equal finite differences, through tied weights too", "[device]") {
  nn::Sequential model = small_model();
  model.add("l3", nn::Linear{3, 3, {.bias = false}});
  model.add("l4", nn::Linear{model.weight("l3/W"), model.weight("l2/b")});
  const nn::Batch batch = *small_data(5).batches(5).next();
  const TensorView input_gradient = model.backward(loss_of(model, batch).gradient, {.input_gradient = true});

  check_close(input_gradient.to_host(), finite_differences(batch.x, model, batch), 3e-4);
  REQUIRE(model.parameters().size() == 5);
  for (const Parameter& parameter : model.parameters()) {
    CAPTURE(parameter.name);
    check_close(parameter.grad->to_host(), finite_differences(parameter.data, model, batch), 3e-4);
  }
}

TEST_CASE("cross-entropy stays finite for large scores, and the first of equal scores is predicted", "[device]") {
  const nn::Loss loss = nn::softmax_cross_entropy(Tensor::from<float>({1e4, 0, 7, 7}, {2, 2}, device()),
                                                  Tensor::from<std::int32_t>({1, 0}, {2}, device()));
  CHECK(loss.metrics[0].second.item() == Approx((1e4 + std::log(2)) / 2));
  CHECK(loss.metrics[1].second.item() == 0.5);
  CHECK(loss.gradient.to_host() == Numbers{0.5, -0.5, -0.25, 0.25});
}

TEST_CASE("wrong shapes, types and labels are named", "[device]") {
  nn::Sequential model = small_model();
  const auto zeros = [](const Shape& shape, DType dtype = DType::float32) {
    return Tensor::zeros(shape, dtype, device());
  };
  CHECK_THROWS_WITH(model.forward(zeros({2, 5})),
                    says("Linear \"l1\": the input has shape [2, 5], but each example must have 3"));
  CHECK_THROWS_WITH(model.forward(zeros({2, 3}, DType::float64)), says("float64, not float32"));
  CHECK_THROWS_WITH(model.backward(zeros({2, 3})), says("Call forward() first"));
  CHECK(model.forward(zeros({0, 3})).shape() == Shape{0, 3});
  CHECK_THROWS_WITH(model.backward(zeros({2, 3})), says("the gradient has shape [2, 3]"));
  CHECK_THROWS_WITH(model.add("l1", nn::ReLU{}), says("taken"));
  CHECK_THROWS_WITH(nn::softmax_cross_entropy(zeros({2, 3}), zeros({3}, DType::int32)),
                    says("[2, 3] and the labels [3]"));

  const Tensor labels = Tensor::from<std::int32_t>({0, 3}, {2}, device());
  CHECK_THROWS_WITH(nn::softmax_cross_entropy(zeros({2, 3}), labels).metrics[0].second.item(), says("has the label 3"));
  CHECK_THROWS_WITH(nn::classifier(model, nn::SGD{}, nn::Dataset{zeros({2, 3}), labels}.batches(1)),
                    says("example 1 has the label 3"));
}

TEST_CASE("mixed devices are named, with the call that mends them", "[cuda]") {
  nn::Sequential model = small_model();
  CHECK_THROWS_WITH(
      model.forward(Tensor::zeros({1, 3})),
      "Linear \"l1\": the input is on cpu but the weights are on cuda:0. Move it with input.to(model.device()).");
  CHECK_THROWS_WITH(
      nn::softmax_cross_entropy(Tensor::zeros({1, 3}, DType::float32, device()), Tensor::zeros({1}, DType::int32)),
      says("labels.to(scores.device())"));
}

TEST_CASE("a model moves with its gradients and its optimizer's state", "[device]") {
  const auto trained = [](const Stream& second) {
    nn::Sequential model = small_model(Device::cpu());
    nn::Optimizer optimizer{nn::Adam{}};
    const nn::Batch batch = *small_data(5, Device::cpu()).batches(5).next();
    model.backward(loss_of(model, batch).gradient);
    optimizer.update(model.weights());
    model.move_to(second);
    for (const Parameter& parameter : model.parameters()) CHECK(parameter.grad->device() == second.device());
    optimizer.update(model.weights());
    return all_weights(model);
  };
  check_close(trained(Stream::create(device())), trained(Device::cpu()), 1e-6);
}

TEST_CASE("random tensors have the right moments, and are the same on every device", "[device]") {
  nn::Random random{3};
  const Numbers normal = random.normal({20'000}, device(), 2).to_host();
  const Numbers uniform = random.uniform({20'000}, device()).to_host();
  Summary normals;
  Summary uniforms;
  for (const double value : normal) normals.add(value);
  for (const double value : uniform) uniforms.add(value);
  check_close({normals.mean().item(), normals.std().item()}, {0, 2}, 0.05);
  check_close({uniforms.mean().item(), uniforms.std().item()}, {0.5, std::sqrt(1.0 / 12)}, 0.01);
  nn::Random again{3};
  CHECK(again.normal({20'000}, {}, 2).to_host() == normal);
  CHECK(again.uniform({20'000}).to_host() == uniform);
}
