#include <algorithm>
#include <cmath>
#include <spotter/extensions/evaluator.hpp>

#include "nn/gradients.hpp"
#include "nn/models.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

nn::Loss loss_of(nn::Sequential& model, const nn::Batch& batch) {
  return nn::softmax_cross_entropy(model.forward(batch.x), batch.t);
}

}  // namespace

TEST_CASE("gradients equal finite differences, through tied weights too", "[device]") {
  nn::Sequential model = small_model();
  model.add("l3", nn::Linear{3, 3, {.bias = false}});
  model.add("l4", nn::Linear{model.weight("l3/W"), model.weight("l2/b")});
  REQUIRE(model.parameters().size() == 5);
  check_gradients(model, *small_data(5).batches(5).next(), nn::softmax_cross_entropy, 3e-4);
}

TEST_CASE("the gradients of each activation and loss equal finite differences", "[device]") {
  const Tensor x = nn::Random{4}.normal({4, 3}, device(), 3);
  nn::Sequential model{device(), {.seed = 2}};
  model.add("standardize", nn::Standardize{x});
  model.add("l1", nn::Linear{3, 3});
  model.add("leaky", nn::LeakyReLU{0.2});
  model.add("tanh", nn::Tanh{});
  model.add("l2", nn::Linear{3, 2});
  model.add("sigmoid", nn::Sigmoid{});
  for (const auto loss : {nn::mean_absolute_error, nn::mean_squared_error, nn::sigmoid_cross_entropy})
    check_gradients(model, {x, nn::Random{5}.uniform({4, 2}, device())}, loss, 3e-4);
}

TEST_CASE("activations and losses have their textbook values, also far from zero", "[device]") {
  const Tensor x = floats({-200, -1, 0, 200});
  const auto through = [&](auto layer) {
    nn::Sequential model{device()};
    model.add("only", std::move(layer));
    return model.predict(x).to_host();
  };
  check_close(through(nn::LeakyReLU{0.25}), {-50, -0.25, 0, 200}, 0);
  check_close(through(nn::Tanh{}), {-1, std::tanh(-1), 0, 1}, 1e-6);
  check_close(through(nn::Sigmoid{}), {0, 1 / (1 + std::exp(1)), 0.5, 1}, 1e-6);
  const double deviation = std::sqrt(80'001.0 / 4 - 1.0 / 16);
  check_close(through(nn::Standardize{x}),
              {-199.75 / deviation, -0.75 / deviation, 0.25 / deviation, 200.25 / deviation}, 1e-6);

  const Tensor ones = Tensor::from<std::int32_t>({1, 1, 1, 1}, {4}, device());
  CHECK(nn::mean_absolute_error(x.reshape({4, 1}), ones).value().item() == 403.0 / 4);
  CHECK(nn::mean_squared_error(x, ones).value().item() == (201 * 201 + 4 + 1 + 199 * 199) / 4.0);
  CHECK(nn::sigmoid_cross_entropy(x, ones).value().item() ==
        Approx((200 + std::log(1 + std::exp(1)) + std::log(2)) / 4));
  CHECK_THROWS_WITH(nn::mean_squared_error(x.reshape({2, 2}), ones), says("[2, 2] and the targets [4]"));
}

TEST_CASE("dropout keeps the mean, masks its gradient alike, and rests outside training", "[device]") {
  nn::Sequential model{device()};
  model.add("drop", nn::Dropout{0.75});
  const Tensor ones = floats(std::vector<float>(4000, 1));
  const Numbers output = model.forward(ones).to_host();
  CHECK(std::ranges::count(output, 0) + std::ranges::count(output, 4) == 4000);
  CHECK(std::abs(std::ranges::count(output, 4) - 1000) < 100);
  CHECK(model.predict(ones).to_host() == ones.to_host());
  CHECK(model.backward(ones, {.input_gradient = true}).to_host() == output);
  CHECK(model.forward(ones).to_host() != output);
  CHECK_THROWS_WITH(nn::Dropout{1}, says("below 1"));
}

TEST_CASE("inference gives named outputs on the host and a time, and leaves no gradient", "[device]") {
  const nn::Sequential model = small_model();
  const nn::Dataset data = small_data(7, Device::cpu());
  const nn::Inference inference = nn::infer(model, data.batches(3), {.outputs = {"relu", "l2"}});
  CHECK(inference.outputs.at("relu").shape() == Shape{7, 4});
  CHECK(inference.outputs.at("l2").device().is_cpu());
  check_close(inference.outputs.at("l2").to_host(), model.predict(data.x().to(device())).to_host(), 1e-6);
  CHECK(inference.inference_time > 0);
  CHECK(!model.weight("l1/W").grad());
  CHECK_THROWS_WITH(nn::infer(model, data.batches(3), {.outputs = {"l9"}}), says("no layer \"l9\""));

  Trainer trainer{scripted(), iterations(1)};
  trainer.extend(Evaluator{nn::evaluation(model, data.batches(3)), {.timed = true}}, {.trigger = at_end()});
  const Recorder& rows = trainer.extend(Recorder{});
  trainer.run();
  CHECK(rows.values("validation/inference_time").at(0) > 0);
}

TEST_CASE("a split holds each example once", "[device]") {
  const auto [rest, held] =
      nn::Dataset{floats({0, 1, 2, 3, 4, 5, 6, 7}), floats({0, 1, 2, 3, 4, 5, 6, 7})}.split(0.25, 3);
  CHECK(held.size() == 2);
  CHECK(held.x().to_host() == held.t().value().to_host());
  Numbers all = rest.x().to_host();
  for (const double value : held.x().to_host()) all.push_back(value);
  CHECK(!std::ranges::is_sorted(all));
  std::ranges::sort(all);
  CHECK(all == Numbers{0, 1, 2, 3, 4, 5, 6, 7});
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
  const TensorView scores = model.forward(Tensor::zeros({1, 3}, DType::float32, device()));
  CHECK_THROWS_WITH(nn::softmax_cross_entropy(scores, Tensor::zeros({1}, DType::int32)),
                    "softmax_cross_entropy: the labels are on cpu but the scores are on cuda:0. Move it with "
                    "labels.to(scores.device()).");
  CHECK_THROWS_WITH(nn::mean_squared_error(scores, Tensor::zeros({1, 3})),
                    "mean_squared_error: the targets are on cpu but the outputs are on cuda:0. Move it with "
                    "targets.to(outputs.device()).");
}

TEST_CASE("a new layer comes to the model's device, and one that strays is named", "[cuda]") {
  struct OnHost final : nn::Layer {
    [[nodiscard]] std::string type() const override { return "OnHost"; }
    TensorView forward(const nn::ForwardPass& pass) override { return pass.input.to(Device::cpu()); }
    TensorView backward(const nn::BackwardPass& pass) override { return pass.gradient; }
  };
  nn::Sequential model = small_model();
  const Tensor input = Tensor::zeros({1, 3}, DType::float32, device());
  const nn::Weight made_on_cpu{Tensor::zeros({2, 3})};
  model.add("head", nn::Linear{made_on_cpu});
  CHECK(model.predict(input).device() == device());

  made_on_cpu.move_to(Device::cpu());
  CHECK_THROWS_WITH(model.predict(input),
                    "Sequential: the weight \"head/W\" is on cpu, and not on the model's stream on cuda:0. Move it "
                    "with model.move_to().");
  model.move_to(device());
  model.add("new", OnHost{});
  CHECK_THROWS_WITH(model.predict(input),
                    "OnHost \"new\": its result is on cpu but the model is on cuda:0. Move it "
                    "with result.to(input.stream()).");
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
