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

TEST_CASE("merged taps give what one tap of all the examples gives", "[device]") {
  const std::vector<float> values{0, 0, 1, 0.99F, 0, 2, 0, -7, 0, 0, 0, 3, 0, NAN, 0, 1};
  const auto record = [&](const std::vector<std::int64_t>& ends) {
    ExtensionManager manager;
    ActivationStatisticsOptions options{
        .percentiles = {50}, .low_precision = {DType::float8_e4m3}, .channels = true, .merge = true};
    options.statistics.push_back(Statistic::kurtosis);
    manager.extend(ActivationStatistics{options});
    const Recorder& recorder = manager.extend(Recorder{});
    manager.step([&](Context& context) {
      for (std::int64_t begin = 0; const std::int64_t end : ends) {
        const TensorView batch = matrix(values, 4).rows(std::exchange(begin, end), end);
        context.tap("relu", batch, {.activation = Activation::relu});
        context.tap("tanh", batch, {.activation = Activation::tanh});
        context.tap("relu", batch, {.grad = true, .loss_scale = 8});
      }
    });
    manager.finish();
    return recorder;
  };
  const Recorder whole = record({4}), merged = record({1, 3, 4});
  for (const auto& [key, value, options] : whole.rows[0].observation) {
    CAPTURE(key);
    if (!key.ends_with("percentiles") && !key.ends_with("batches"))
      check_close(merged.values(key), value.to_host(), 0, 1e-14);
  }
  CHECK(merged.values("activations/output/batches") == Numbers{3, 3});
  CHECK(merged.values("activations/output/dead") == Numbers{0.25});
  CHECK(merged.values("activations/grad/channel_absmax_ratio") == Numbers{7 / 1.5});
  CHECK(merged.values("activations/grad/channel_rms_index") == Numbers{3});
  CHECK(std::isnan(merged.values("activations/output/percentiles").at(0)));
  CHECK(merged.values("activations/grad/last_percentiles") == Numbers{0});
}

TEST_CASE("merged taps may differ in their loss scale and in their number of units", "[device]") {
  ExtensionManager manager;
  manager.extend(ActivationStatistics{{.channels = true, .merge = true}});
  const Recorder& recorder = manager.extend(Recorder{});
  manager.step([&](Context& context) {
    context.tap("shared", matrix({1, 0}, 1), {.activation = Activation::relu});
    context.tap("shared", matrix({0, 5, 0}, 1), {.activation = Activation::relu});
    context.tap("shared", matrix({2, 4, 16}, 1), {.grad = true, .loss_scale = 2});
    context.tap("shared", matrix({24, 8, 8}, 1), {.grad = true, .loss_scale = 8});
  });
  manager.finish();
  CHECK(recorder.values("activations/output/dead") == Numbers{0.6});
  CHECK(recorder.values("activations/output/channel_absmax_index") == Numbers{3});
  CHECK(recorder.values("activations/grad/l1") == Numbers{16});
  CHECK(recorder.values("activations/grad/channel_absmax_ratio") == Numbers{8.0 / 3});
  check_close(recorder.values("activations/grad/channel_rms_ratio"), {std::sqrt(6.5)}, 1e-14);
}

TEST_CASE("without merge the later of two taps counts, unless the earlier has a NaN", "[device]") {
  ExtensionManager manager;
  manager.extend(ActivationStatistics{{.percentiles = {50}}});
  const Recorder& recorder = manager.extend(Recorder{});
  manager.step([&](Context& context) {
    context.tap("masked", floats({1, -INFINITY}));
    context.tap("broken", floats({1, NAN}));
    context.tap("masked", floats({3}));
    context.tap("broken", floats({3}));
  });
  manager.finish();
  CHECK(recorder.values("activations/output/mean") == Numbers{3, 2});
  CHECK(recorder.values("activations/output/nans") == Numbers{0, 1});
  CHECK(recorder.values("activations/output/batches") == Numbers{1, 2});
  CHECK(recorder.values("activations/output/percentiles").at(0) == 3);
}

TEST_CASE("a NaN in the first of a step's batches is found in the input", "[device]") {
  const nn::Dataset data{matrix({NAN, 1, 2, 3, 4, 5, 6, 7, 8}, 3), Tensor::from(std::vector{0, 1, 2}, {3}, device())};
  Trainer trainer{nn::classifier(small_model(), nn::SGD{}, data.batches(1, {.shuffle = false}), {.accumulate = 3}),
                  iterations(1)};
  trainer.extend(ActivationStatistics{{.merge = GENERATE(false, true)}});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  CHECK(recorder.values("activations/output/nans").at(0) == 1);
  CHECK(recorder.values("activations/output/mean").at(0) == 4.5);
  CHECK(recorder.values("activations/output/batches").at(0) == 3);
}

TEST_CASE("the state of nn's optimizers is watched in groups of its own, and rows as channels", "[device]") {
  Trainer trainer{nn::classifier(small_model(), nn::Adam{}, small_data(6).batches(6)), iterations(1)};
  trainer.extend(ParameterStatistics{{.update = true, .optimizer_state = true, .channels = true}});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  // After one step, Adam's moments are 0.1 g and 0.001 g^2.
  Numbers first, second;
  for (const double norm : recorder.values("parameters/grad/l2")) {
    first.push_back(0.1 * norm);
    second.push_back(0.001 * norm * norm);
  }
  REQUIRE(first.size() == 4);
  check_close(recorder.values("parameters/exp_avg/l2"), first, 0, 1e-5);
  check_close(recorder.values("parameters/exp_avg_sq/l1"), second, 0, 1e-5);
  CHECK(recorder.values("parameters/exp_avg/channel_rms_index") ==
        recorder.values("parameters/grad/channel_rms_index"));
  CHECK(recorder.values("parameters/update/dead_channels") == recorder.values("parameters/grad/dead_channels"));
}
