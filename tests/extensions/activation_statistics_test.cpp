#include <algorithm>
#include <cmath>
#include <numeric>
#include <spotter/extensions.hpp>

#include "nn/models.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

Tensor matrix(const std::vector<float>& values, std::int64_t rows) {
  return Tensor::from(values, {rows, std::ssize(values) / rows}, device());
}

double mean_of(const TensorView& tensor) {
  const Numbers values = tensor.to_host();
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

}  // namespace

TEST_CASE("taps give statistics, dead units and saturated outputs by name", "[device]") {
  const auto step = [](Context& context) {
    // Of four units, the second and the third are zero in both examples.
    const Tensor relu = matrix({1, 0, 0, 0, 2, 0, 0, 5}, 2);
    context.tap("relu", relu, {.activation = Activation::relu});
    context.tap("by row", relu, {.activation = Activation::relu, .unit_dimension = -2});
    context.tap("tanh", floats({-1, -0.5F, 0.97F, 0.99F}), {.activation = Activation::tanh});
    context.tap("sigmoid", floats({0.001F, 0.5F, 0.02F, 0.9F}), {.activation = Activation::sigmoid});
    context.tap("tanh", floats({8, 24}), {.grad = true, .loss_scale = 8});
    context.tap("relu", floats({3, 5}), {.grad = true});
  };
  Trainer trainer{scripted(step), iterations(1)};
  trainer.extend(ActivationStatistics{});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  CHECK(recorder.values("activations/output/dead") == Numbers{0.5, 0});
  CHECK(recorder.values("activations/output/saturated") == Numbers{0.5, 0.25});
  CHECK(recorder.values("activations/output/zeros") == Numbers{5, 5, 0, 0});
  CHECK(recorder.values("activations/output/size") == Numbers{8, 8, 4, 4});
  CHECK(recorder.values("activations/grad/mean") == Numbers{4, 2});
  CHECK(recorder.rows[0].observation.find("activations/grad/mean")->value.axes()[0]->labels ==
        std::vector<std::string>{"relu", "tanh"});
}

TEST_CASE("built-in layers offer their outputs and the gradients that reach them", "[device]") {
  const nn::Dataset data = small_data(6);
  nn::Sequential twin = small_model();
  const nn::Batch batch = data.batches(6, {.shuffle = false}).next().value();
  const TensorView scores = twin.forward(batch.x);
  const nn::Loss loss = nn::softmax_cross_entropy(scores, batch.t);
  const Numbers gradient = loss.gradient.to_host();

  Trainer trainer{nn::classifier(small_model(), nn::SGD{}, data.batches(6, {.shuffle = false}), {.loss_scale = 64}),
                  iterations(1)};
  trainer.extend(ActivationStatistics{});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  CHECK(recorder.rows[0].observation.find("activations/output/mean")->value.axes()[0]->labels ==
        std::vector<std::string>{"input", "l1", "relu", "l2"});
  CHECK(recorder.values("activations/output/mean")[3] == Approx(mean_of(scores)));
  CHECK(recorder.values("activations/output/min")[1] < 0);
  CHECK(recorder.values("activations/output/min")[2] == 0);
  CHECK(recorder.values("activations/output/dead").size() == 1);
  CHECK(recorder.values("activations/grad/max")[2] == Approx(std::ranges::max(gradient)));
}

TEST_CASE("a tap does nothing in a step that nobody samples", "[device]") {
  const Tensor output = floats({1, 2});
  Iterations wanted;
  const auto step = [&](Context& context) {
    const std::optional<std::int64_t> before = cuda_counter("launches");
    context.tap("x", output);
    context.tap("left out", output);
    if (context.tapping()) return wanted.push_back(context.progress().iteration);
    CHECK(cuda_counter("launches") == before);
  };
  Trainer trainer{scripted(step), iterations(7)};
  trainer.extend(ActivationStatistics{{.exclude = {"left*"}}}, {.trigger = every(iterations(3))});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  CHECK(wanted == Iterations{3, 6});
  CHECK(recorder.iterations("activations/output/mean") == wanted);
  CHECK(recorder.values("activations/output/mean") == Numbers{1.5, 1.5});
}

TEST_CASE("units along a dimension that the tensor lacks are refused") {
  Trainer trainer{scripted([](Context& context) { context.tap("a", floats({1}), {.activation = Activation::relu}); }),
                  iterations(1)};
  trainer.extend(ActivationStatistics{});
  CHECK_THROWS_WITH(trainer.run(), says("cannot run along dimension 1"));
}

TEST_CASE("low-precision columns say what float16 and FP8 would lose", "[device]") {
  const auto updater = scripted();
  updater->tensors = {{"w", floats({1}), floats({0, 0x1p-30F, 0x1p-20F, 1, 0x1p10F})}};
  Trainer trainer{updater, iterations(1)};
  trainer.extend(ParameterStatistics{{.low_precision = {DType::float16, DType::float8_e4m3}}});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  CHECK(recorder.values("parameters/grad/float16/underflow") == Numbers{0.25});
  CHECK(recorder.values("parameters/grad/float16/overflow") == Numbers{0});
  CHECK(recorder.values("parameters/grad/float16/best_scale") == Numbers{16});
  CHECK(recorder.values("parameters/grad/float8_e4m3/underflow") == Numbers{0.5});
  CHECK(recorder.values("parameters/grad/float8_e4m3/overflow") == Numbers{0.25});
  CHECK_THROWS_AS(ParameterStatistics{{.low_precision = {DType::int8}}}, ArgumentError);
}
