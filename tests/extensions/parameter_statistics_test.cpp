#include <cmath>
#include <fstream>
#include <numeric>
#include <spotter/extensions.hpp>

#include "support/notices.hpp"
#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

/// The loss is 3a + 4b, with a frozen parameter beside it. Each step subtracts the gradient, and then clears it.
Recorder train(const ParameterStatisticsOptions& options, float loss_scale = 1,
               const Trigger& trigger = every(iterations(1)), std::int64_t steps = 1) {
  const Tensor data = floats({10, 20});
  const Tensor grad = floats({0, 0});
  const auto updater = scripted([&](Context& context) {
    grad.copy_from(floats({3 * loss_scale, 4 * loss_scale}));
    if (context.before_update()) data.copy_from(difference(data, floats({3, 4})));
    if (options.before_update) grad.copy_from(floats({0, 0}));
  });
  updater->tensors = {{"l1/W", data, grad}, {"frozen/W", floats({1, NAN, 2, 3})}};
  Trainer trainer{updater, iterations(steps)};
  trainer.extend(ParameterStatistics{options}, {.trigger = trigger});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  return recorder;
}

std::vector<std::string> names_in(const Recorder& recorder, const std::string& key) {
  return recorder.rows.back().observation.find(key)->value.axes().at(0)->labels;
}

}  // namespace

TEST_CASE("the defaults cover data and gradients, skip what is absent and count NaN", "[device]") {
  const Recorder recorder = train({});
  CHECK(recorder.values("parameters/size") == Numbers{2, 4});
  CHECK(recorder.values("parameters/data/mean") == Numbers{11.5, 2});
  CHECK(recorder.values("parameters/data/nans") == Numbers{0, 1});
  CHECK(recorder.values("parameters/data/percentiles").at(7 + 3) == 2);
  CHECK(recorder.values("parameters/grad/l2") == Numbers{5});
  CHECK(recorder.values("parameters/data/total_l2")[0] == Approx(std::sqrt(49 + 256 + 14)));
  CHECK(names_in(recorder, "parameters/grad/l2") == std::vector<std::string>{"l1/W"});
}

TEST_CASE("sampling before the update sees gradients that the loop then clears", "[device]") {
  const Recorder recorder = train({.before_update = true});
  CHECK(recorder.values("parameters/grad/l2") == Numbers{5});
  CHECK(recorder.values("parameters/grad/nonzeros") == Numbers{2});
  CHECK(recorder.values("parameters/data/mean").at(0) == 15);
}

TEST_CASE("gradients are divided by the loss scale, and data is not", "[device]") {
  const Recorder recorder = train({.loss_scale = 1024}, 1024);
  CHECK(recorder.values("parameters/grad/l2") == Numbers{5});
  CHECK(recorder.values("parameters/data/max").at(0) == 16);
}

TEST_CASE("nothing is computed between samples, and an update is one step's change", "[device]") {
  int calls = 0;
  const CustomStatistic counted{"counted",
                                [&](const TensorView&, const Stream&) { return Value{static_cast<double>(++calls)}; }};
  const Recorder recorder =
      train({.data = false, .grad = false, .update = true, .custom = {counted}, .include = {"l1/*"}}, 1,
            every(iterations(3)), 7);
  CHECK(recorder.iterations("parameters/update/l2") == Iterations{3, 6});
  CHECK(recorder.values("parameters/update/l2") == Numbers{5, 5});
  CHECK(recorder.values("parameters/update/min") == Numbers{-4, -4});
  CHECK(calls == 2);
}

TEST_CASE("statistics of the user's own run on the device or through a copy", "[device]") {
  const CustomStatistic first{"first", [](const TensorView& tensor, const Stream& stream) {
                                CHECK(stream.device() == device());
                                return Value{tensor.rows(0, 1)};
                              }};
  const CustomStatistic sum{"sum",
                            [](std::span<const double> values) { return std::reduce(values.begin(), values.end()); }};
  const Recorder recorder =
      train({.statistics = {}, .custom = {first, sum}, .exclude = {"frozen*"}, .loss_scale = 2}, 2);
  CHECK(recorder.values("parameters/data/first") == Numbers{7});
  CHECK(recorder.values("parameters/grad/sum") == Numbers{7});
  CHECK(recorder.values("parameters/data/mean").empty());
}

TEST_CASE("statistics and percentiles can be chosen", "[device]") {
  const Recorder recorder =
      train({.statistics = {Statistic::percentiles, Statistic::histogram}, .percentiles = {0, 100}, .bins = 2});
  CHECK(recorder.values("parameters/data/percentiles") == Numbers{7, 16, 1, 3});
  CHECK(recorder.values("parameters/data/histogram") == Numbers{1, 1, 1, 2});
  CHECK(recorder.values("parameters/data/l2").empty());
}

TEST_CASE("mistakes in the options are refused before training") {
  CHECK_THROWS_WITH(ParameterStatistics({.percentiles = {-1}}), says("percentile -1"));
  CHECK_THROWS_WITH(ParameterStatistics({.custom = {{"mean", [](std::span<const double>) { return 0.0; }}}}),
                    says("\"mean\" is taken"));
  CHECK_THROWS_WITH(train({.include = {"l1"}}), says("\"l1/W\""));

  const auto updater = scripted();
  updater->tensors = {{"w", floats({1})}};
  Trainer trainer{updater, iterations(1)};
  trainer.extend(ParameterStatistics{{.update = true}});
  CHECK_THROWS_WITH(trainer.run(), says("context.before_update()"));
}

TEST_CASE("extensions that ask the same question share one computation", "[cuda]") {
  if (!has_cuda_counters()) return;
  const auto launches_with = [](int askers) {
    ExtensionManager manager{{{"w", floats({1, 2})}}};
    for (int asker = 0; asker < askers; ++asker) manager.extend(ParameterStatistics{});
    const std::int64_t before = *cuda_counter("launches");
    manager.step([](Context&) {});
    Stream{device()}.synchronize();
    return *cuda_counter("launches") - before;
  };
  CHECK(launches_with(3) == launches_with(1));
}

TEST_CASE("a loss scale that changes applies from the next sample on", "[device]") {
  const bool before_update = GENERATE(true, false);
  const Tensor grad = floats({0, 0});
  ExtensionManager manager{{{"w", floats({1, 2}), grad}}};
  ParameterStatistics& statistics = manager.extend(ParameterStatistics{{.before_update = before_update}});
  const Recorder& recorder = manager.extend(Recorder{});
  for (const float scale : {1.0F, 1024.0F, 0.5F}) {
    manager.step([&](Context& context) {
      statistics.set_loss_scale(scale);
      grad.copy_from(floats({3 * scale, 4 * scale}));
      static_cast<void>(context.before_update());
    });
  }
  manager.finish();
  CHECK(recorder.values("parameters/grad/l2") == Numbers{5, 5, 5});
  CHECK(recorder.values("parameters/data/max") == Numbers{2, 2, 2});
  for (const double wrong : Numbers{0, -1, INFINITY, NAN})
    CHECK_THROWS_WITH(statistics.set_loss_scale(wrong), says("must be positive"));
}

TEST_CASE("gradients that the loop clears are sampled before the update, or a notice says how") {
  const Notices notices;
  const bool before_update = GENERATE(true, false);
  const std::string clearing = GENERATE("removes", "zeroes", "keeps");
  const std::shared_ptr<Scripted> updater = scripted([&](Context& context) {
    std::optional<TensorView>& grad = updater->tensors[0].grad;
    grad = floats({1.8F, 8});
    static_cast<void>(context.before_update());
    if (clearing == "removes") grad.reset();
    if (clearing == "zeroes") grad = floats({0, 0});
  });
  updater->tensors = {{"w", floats({1, 2})}};
  Trainer trainer{updater, iterations(2)};
  trainer.extend(ParameterStatistics{{.before_update = before_update}}, {.call_before_training = true});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  if (before_update || clearing == "keeps") {
    check_close(recorder.values("parameters/grad/l2"), {8.2, 8.2}, 1e-6);
    CHECK(recorder.values("parameters/before_update") == Numbers(2, before_update ? 1 : 0));
    CHECK(notices.all().empty());
  } else {
    REQUIRE(notices.all().size() == 1);
    CHECK_THAT(notices.all()[0], says("before_update = true"));
  }
}

TEST_CASE("with accumulation, gradients that the first update clears get the notice") {
  const Notices notices;
  std::shared_ptr<Scripted> updater;
  updater = scripted([&](Context& context) {
    updater->tensors[0].grad = floats({3, 4});
    if (context.progress().iteration % 4 == 0 && context.before_update()) updater->tensors[0].grad.reset();
  });
  updater->tensors = {{"w", floats({1, 2})}};
  Trainer trainer{updater, iterations(9)};
  trainer.extend(ParameterStatistics{});
  trainer.run();
  REQUIRE(notices.all().size() == 1);
  CHECK_THAT(notices.all()[0], says("before_update = true"));
}

TEST_CASE("a resume that samples gradients at another time says since when") {
  SavedState state;
  const auto since_with = [&](bool before_update) {
    const auto updater = scripted([](Context& context) { static_cast<void>(context.before_update()); });
    updater->tensors = {{"w", floats({1}), floats({1})}};
    Trainer trainer{updater, iterations(4)};
    trainer.extend(ParameterStatistics{{.before_update = before_update}});
    trainer.extend(Checkpoint{state, 2});
    const Recorder& recorder = trainer.extend(Recorder{});
    trainer.run();
    return recorder.values("parameters/before_update_since");
  };
  CHECK(since_with(false).empty());
  CHECK(since_with(false).empty());
  CHECK(since_with(true) == Numbers{3, 3});
}

TEST_CASE("the update of a bfloat16 model takes one copy of its bytes") {
  constexpr std::int64_t elements = std::int64_t{1} << 20;
  constexpr int tensors = 16;
  // 1 and 1.5 in bfloat16.
  std::vector<std::uint16_t> bits(tensors * elements, 0x3f80);
  std::vector<Parameter> parameters;
  parameters.reserve(tensors);
  for (int index = 0; index < tensors; ++index)
    parameters.push_back({std::to_string(index), {&bits[index * elements], DType::bfloat16, {elements}}});
  ExtensionManager manager{parameters};
  manager.extend(ParameterStatistics{{.data = false, .grad = false, .update = true, .statistics = {Statistic::mean}}});
  const Recorder& recorder = manager.extend(Recorder{});
  manager.start();

  const auto kilobytes = [](const std::string& field) {
    const std::string status = read_file("/proc/self/status");
    return std::stoll(status.substr(status.find(field) + field.size()));
  };
  // Resets the peak of this process's resident memory.
  std::ofstream{"/proc/self/clear_refs"} << "5";
  const std::int64_t before = kilobytes("VmHWM:");
  manager.step([&](Context& context) {
    if (context.before_update()) std::ranges::fill(bits, 0x3fc0);
  });
  const auto grown = static_cast<double>(1024 * (kilobytes("VmHWM:") - before));
  manager.finish();
  CHECK(recorder.values("parameters/update/mean") == Numbers(tensors, 0.5));
  CHECK(grown < 1.6 * static_cast<double>(2 * bits.size()));
}

TEST_CASE("the notice is for a gradient that went missing in the update, not for one that never was") {
  const Notices notices;
  const bool clears_one = GENERATE(true, false);
  const std::shared_ptr<Scripted> updater = scripted([&](Context& context) {
    for (Parameter& parameter : updater->tensors) {
      if (context.progress().iteration > 1) parameter.grad = floats({1});
    }
    static_cast<void>(context.before_update());
    if (clears_one) updater->tensors[1].grad.reset();
  });
  updater->tensors = {{"generator", floats({1})}, {"critic", floats({1})}};
  Trainer trainer{updater, iterations(3)};
  trainer.extend(ParameterStatistics{});
  trainer.run();
  CHECK(notices.all().size() == (clears_one ? 1 : 0));
}

TEST_CASE("of several calls before the update, the last gives the gradients and the first the data", "[device]") {
  int calls = 0;
  const CustomStatistic counted{"counted",
                                [&](const TensorView&, const Stream&) { return Value{static_cast<double>(++calls)}; }};
  const auto model = scripted();
  model->tensors = {{"critic", floats({10}), floats({3})}, {"idle", floats({0})}, {"generator", floats({20})}};
  ExtensionManager manager{std::shared_ptr<Model>{model}};
  auto& statistics = manager.extend(ParameterStatistics{{.update = true, .custom = {counted}, .before_update = true}});
  const Recorder& recorder = manager.extend(Recorder{});
  const bool clears = GENERATE(true, false);
  manager.step([&](Context& context) {
    const auto sample_again = [&] {
      context.reopen_gradients();
      static_cast<void>(context.before_update());
    };
    static_cast<void>(context.before_update());
    model->tensors[0].grad = floats({6});
    sample_again();
    // The critic's optimizer steps, and the generator's backward pass reaches the critic too.
    model->tensors[0].data.copy_from(floats({4}));
    model->tensors[0].updated = true;
    model->tensors[0].grad = clears ? std::nullopt : std::optional<TensorView>{floats({100})};
    sample_again();
    statistics.set_loss_scale(4);
    model->tensors[2].grad = floats({32});
    sample_again();
    model->tensors[2].data.copy_from(floats({12}));
  });
  manager.finish();
  CHECK(recorder.values("parameters/data/mean") == Numbers{10, 0, 20});
  CHECK(recorder.values("parameters/update/mean") == Numbers{-6, 0, -8});
  CHECK(recorder.values("parameters/grad/mean") == Numbers{6, 8});
  CHECK(recorder.values("parameters/grad/percentiles").at(7) == 8);
  CHECK(recorder.values("parameters/grad/total_l2") == Numbers{10});
  CHECK(recorder.values("parameters/loss_scale") == Numbers{4});
  CHECK(names_in(recorder, "parameters/grad/counted") == std::vector<std::string>{"critic", "generator"});
  // Three parameters' data and updates, and three gradients.
  CHECK(calls == 9);
}

TEST_CASE("a cancelled step leaves no sample behind", "[device]") {
  const Tensor data = floats({1}), grad = floats({2});
  ExtensionManager manager{{{"w", data, grad}}};
  manager.extend(ParameterStatistics{{.update = true, .before_update = true}});
  manager.extend(ActivationStatistics{});
  const Recorder& recorder = manager.extend(Recorder{});
  Context& cancelled = manager.begin_step();
  cancelled.tap("x", floats({NAN}));
  static_cast<void>(cancelled.before_update());
  manager.cancel_step();

  data.copy_from(floats({5}));
  const bool updates = GENERATE(true, false);
  manager.step([&](Context& context) {
    if (!updates) return;
    context.tap("x", floats({3}));
    if (context.before_update()) data.copy_from(floats({4}));
  });
  manager.finish();
  CHECK(recorder.values("parameters/data/mean") == Numbers{5});
  CHECK(recorder.values("parameters/update/mean") == (updates ? Numbers{-1} : Numbers{}));
  CHECK(recorder.values("activations/output/nans") == (updates ? Numbers{0} : Numbers{}));
  CHECK(recorder.values("parameters/loss_scale").empty());
}

TEST_CASE("a statistic of the user's own may be called kurtosis unless the built-in one is asked for") {
  const CustomStatistic own{"kurtosis", [](std::span<const double>) { return 7.0; }};
  CHECK(train({.custom = {own}}).values("parameters/grad/kurtosis") == Numbers{7});
}

TEST_CASE("a parameter's channels are its rows", "[device]") {
  ExtensionManager manager{{{"w", floats({0, 0, 1, -1, 2, 0, 0, -9}).reshape({4, 2})}}};
  manager.extend(ParameterStatistics{{.grad = false, .channels = true}});
  const Recorder& recorder = manager.extend(Recorder{});
  manager.step([](Context&) {});
  manager.finish();
  CHECK(recorder.values("parameters/data/channel_absmax_ratio") == Numbers{6});
  CHECK(recorder.values("parameters/data/channel_absmax_index") == Numbers{3});
  CHECK(recorder.values("parameters/data/dead_channels") == Numbers{0.25});
  CHECK(train({}).values("parameters/data/dead_channels").empty());
}
