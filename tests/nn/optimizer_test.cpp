#include <cmath>

#include "nn/models.hpp"
#include "nn/recorded.hpp"
#include "support/held_stream.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

nn::NamedWeight weight(const std::string& name, const std::vector<float>& data, const std::vector<float>& grad) {
  nn::NamedWeight named{name, nn::Weight{floats(data)}};
  if (!grad.empty()) named.weight.add_grad(floats(grad));
  return named;
}

}  // namespace

TEST_CASE("optimizers and hooks step as Chainer's, corrected", "[golden][device]") {
  const nlohmann::json recording = golden("optimizers.json");
  for (const auto& recorded : recording["cases"]) {
    CAPTURE(recorded["name"]);
    nn::Optimizer optimizer{recorded_rule(recorded["optimizer"], recorded["hyperparameters"]),
                            recorded_hooks(recorded["hooks"])};
    nn::Weights weights;
    for (const char* name : {"W", "b"}) weights.push_back(weight(name, numbers<float>(recording["initial"][name]), {}));
    for (std::size_t step = 0; step < recording["gradients"]["W"].size(); ++step) {
      if (recorded.contains("lr_per_step")) optimizer.set_hyperparameter("lr", recorded["lr_per_step"][step]);
      for (const auto& [name, one] : weights) {
        one.clear_grad();
        one.add_grad(floats(numbers<float>(recording["gradients"][name][step])));
      }
      optimizer.update(weights);
      for (const auto& [name, one] : weights)
        check_close(one.data().to_host(), numbers(expected(recorded, "expected")[name][step]), 1e-5, 1e-5);
    }
  }
}

TEST_CASE("LARS scales each tensor by its own norms", "[device]") {
  const nn::Weights weights{weight("large", {3, 4}, {0, 2}), weight("small", {0.001F}, {1})};
  nn::Optimizer{nn::SGD{1}, {nn::GradientLARS{.weight_decay = 0.1, .eps = 0}}}.update(weights);
  // r = 5 / (2 + 0.1 * 5)
  check_close(weights[0].weight.grad()->to_host(), {2 * 0.3, 2 * 2.4}, 1e-6);
  check_close(weights[1].weight.grad()->to_host(), {1.0001}, 1e-6);
}

TEST_CASE("gradient noise has Chainer's falling variance", "[device]") {
  const std::vector<float> zeros(20'000);
  nn::Optimizer optimizer{nn::SGD{}, {nn::GradientNoise{.eta = 0.3}}};
  for (int t = 0; t < 3; ++t) {
    const nn::Weights weights{weight("a", zeros, zeros), weight("b", zeros, zeros)};
    optimizer.update(weights);
    Summary noise;
    for (const double value : weights[0].weight.grad()->to_host()) noise.add(value);
    CHECK(noise.std().item() == Approx(std::sqrt(0.3 / std::pow(1 + t, 0.55))).epsilon(0.02));
    CHECK(weights[0].weight.grad()->to_host() != weights[1].weight.grad()->to_host());
  }
}

TEST_CASE("clipping spreads no NaN, and skips that update without a wait", "[device]") {
  nn::Optimizer optimizer{nn::MomentumSGD{1}, {nn::GradientClipping{1}}};
  const nn::Weights weights{weight("good", {1}, {3}), weight("bad", {2}, {NAN})};
  // Loading a kernel may wait, so another optimizer goes first.
  nn::Optimizer{nn::MomentumSGD{1}, {nn::GradientClipping{1}}}.update(
      {weight("warm", {1}, {3}), weight("up", {1}, {3})});
  const auto waits = cuda_counter("host_syncs");
  HeldStream held;
  optimizer.update(weights);
  CHECK(held.release());
  CHECK(cuda_counter("host_syncs") == waits);
  CHECK(std::isnan(optimizer.gradient_norm()->item()));
  CHECK(weights[0].weight.grad()->to_host() == Numbers{3});

  weights[1].weight.grad()->copy_from(floats({4}));
  optimizer.update(weights);
  CHECK(optimizer.gradient_norm()->item() == 5);
  check_close({weights[0].weight.data().to_host()[0], weights[1].weight.data().to_host()[0]}, {0.4, 1.2}, 1e-6);
}

TEST_CASE("a tied weight is updated once, and a frozen or unused one not at all", "[device]") {
  const nn::NamedWeight tied = weight("tied", {1}, {1});
  const nn::Weights weights{tied, {"again", tied.weight}, weight("unused", {1}, {}), weight("frozen", {1}, {1})};
  weights[3].weight.freeze();
  nn::Optimizer{nn::SGD{0.25}, {nn::WeightDecay{1}}}.update(weights);
  CHECK(tied.weight.data().to_host() == Numbers{0.5});
  CHECK(weights[2].weight.data().to_host() == Numbers{1});
  CHECK(weights[3].weight.data().to_host() == Numbers{1});
}

TEST_CASE("an update covers any number of tensors of any size", "[device]") {
  nn::Weights weights;
  double total = 0;
  for (int index = 0; index < 100; ++index) {
    const std::size_t size = index % 10 == 0 ? 5000 + index : 1 + index;
    weights.push_back(weight(std::to_string(index), std::vector<float>(size), std::vector<float>(size, 1)));
    total += static_cast<double>(size);
  }
  nn::Optimizer optimizer{nn::SGD{1}, {nn::GradientClipping{1e9}}};
  optimizer.update(weights);
  CHECK(optimizer.gradient_norm()->item() == std::sqrt(total));
  for (const auto& [name, one] : weights) CHECK(one.data().to_host() == Numbers(one.data().size(), -1));
}

TEST_CASE("values out of range and unknown names are refused") {
  CHECK_THROWS_WITH(nn::Optimizer{nn::Adam{.beta1 = 1}}, says("beta1 is 1"));
  CHECK_THROWS_WITH(nn::Optimizer(nn::SGD{}, {nn::GradientClipping{0}}), says("threshold"));
  CHECK_THROWS_WITH(nn::Optimizer{nn::SGD{}}.set_hyperparameter("momentum", 1), says("no hyperparameter \"momentum\""));
}
