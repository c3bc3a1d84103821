// Cases where a plausible number would not be the one that the user means.

#include <cmath>
#include <spotter/extensions.hpp>

#include "support/notices.hpp"
#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

Recorder run_steps(std::int64_t count, const std::function<void(Context&)>& step) {
  Trainer trainer{scripted(step), iterations(count)};
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  return recorder;
}

/// The steps of two epochs of 20 in which the trigger fires, with an evaluation that is best at iteration 25.
Iterations firings(const Trigger& trigger, std::int64_t evaluate_every) {
  Trainer trainer{scripted({}, 20), epochs(2)};
  const auto evaluate = [&](const BatchSink& sink) {
    sink(1, {{"loss", 1 + std::abs(static_cast<double>(trainer.progress().iteration) - 25) / 100}});
  };
  trainer.extend(Evaluator{evaluate}, {.trigger = every(iterations(evaluate_every))});
  Iterations fired;
  trainer.extend([&](Context& context) { fired.push_back(context.progress().iteration); }, {.trigger = trigger});
  trainer.run();
  return fired;
}

}  // namespace

TEST_CASE("a key that each micro-batch reports accumulates, or keeps the last value with one notice", "[device]") {
  const Notices notices;
  const Recorder recorder = run_steps(2, [](Context& context) {
    for (const float loss : {1.0F, 2.0F, 3.0F, 10.0F}) {
      context.report("loss", loss);
      context.report("last", loss, {.accumulate = false});
      context.report("lr", 0.5);
      context.report("mean", floats({loss}), {.accumulate = true});
      context.report("weighted", loss, {.weight = loss < 10 ? 10.0 : 70.0, .accumulate = true});
      context.report("tokens", loss, {.summed = true, .accumulate = true});
      context.report("pair", floats({loss, -loss}), {.accumulate = true});
      context.report("sparse", loss == 2 ? loss : NAN, {.weight = loss == 2 ? 5.0 : 0.0, .accumulate = true});
    }
  });
  CHECK(recorder.values("main/loss") == Numbers{10, 10});
  CHECK(recorder.values("main/last") == Numbers{10, 10});
  CHECK(recorder.values("main/mean") == Numbers{4, 4});
  CHECK(recorder.values("main/weighted") == Numbers{7.6, 7.6});
  CHECK(recorder.rows[1].observation.find("weighted")->options.weight == 100);
  CHECK(recorder.values("main/tokens") == Numbers{16, 16});
  CHECK(recorder.values("main/pair") == Numbers{4, -4, 4, -4});
  CHECK(recorder.values("main/sparse") == Numbers{2, 2});
  REQUIRE(notices.all().size() == 1);
  CHECK_THAT(notices.all()[0], says("\"main/loss\"") && says("accumulate"));
}

TEST_CASE("a count that is repeated gets the notice, and a value that an extension edits does not") {
  const Notices notices;
  Trainer trainer{scripted([](Context& context) {
                    context.report("loss", 1);
                    for (int batch = 0; batch < 2; ++batch) context.report("tokens", 128, {.summed = true});
                  }),
                  iterations(2)};
  trainer.extend([](Context& context) { context.report("/main/loss", 2); });
  trainer.run();
  REQUIRE(notices.all().size() == 1);
  CHECK_THAT(notices.all()[0], says("\"main/tokens\"") && says("sum"));
}

TEST_CASE("accumulated integers give a mean in float64, and values of another shape are refused") {
  Observation observation;
  observation.set("n", Tensor::from<std::int64_t>({1}, {}), {.accumulate = true});
  CHECK(observation.find("n")->value.dtype() == DType::float64);
  observation.set("n", Tensor::from<std::int64_t>({2}, {}), {.accumulate = true});
  CHECK(observation.find("n")->value.item() == 1.5);
  CHECK_THROWS_WITH(observation.set("n", floats({1, 2}), {.accumulate = true}), says("differ in shape"));
}

TEST_CASE("each_report fires at the best evaluation, and without it one notice names the key") {
  const Notices notices;
  CHECK(firings(min_value("validation/loss", each_report()), 5) == Iterations{5, 10, 15, 20, 25});
  CHECK(firings(max_value("validation/loss", each_report()), 5) == Iterations{5});
  CHECK(firings(best_value("validation/loss", std::less{}, each_report()), 12) == Iterations{12, 24});
  CHECK(firings(early_stopping("validation/loss", Direction::minimize, {.check = each_report(), .patience = 2}), 5) ==
        Iterations{35, 40});
  // A value in every step, or one at each check, is what a window is for.
  CHECK(firings(min_value("validation/loss"), 1) == Iterations{20, 40});
  CHECK(firings(min_value("validation/loss"), 20) == Iterations{20});
  CHECK(notices.all().empty());

  const std::int64_t period = GENERATE(2, 5, 15);
  CHECK(firings(min_value("validation/loss"), period) == Iterations{20, 40});
  REQUIRE(notices.all().size() == 1);
  CHECK_THAT(notices.all()[0], says("\"validation/loss\"") && says("each_report"));
}

TEST_CASE("each_report says so if its key never comes") {
  const Notices notices;
  CHECK(firings(min_value("validation/los", each_report()), 5).empty());
  REQUIRE(notices.all().size() == 1);
  CHECK_THAT(notices.all()[0], says("nothing has reported \"validation/los\""));
  CHECK_THROWS_WITH(firings(every(each_report()), 5), says("only the `check`"));
}

TEST_CASE("statistics are of the tensors as they are now, whoever has changed them", "[device]") {
  const Tensor weights = floats({1, 2, 3});
  Numbers means;
  const auto ask = [&](Context& context) {
    means.push_back(context.statistics(Attribute::data, {Statistic::mean})[Statistic::mean].item());
  };
  const auto edit = [&](Context&) { weights.copy_from(floats({10, 20, 30})); };
  const auto both = [](auto first, auto second) {
    return [=](Context& context) {
      first(context);
      second(context);
    };
  };
  struct AsksInTaps final : Extension {
    explicit AsksInTaps(std::function<void(Context&)> function) : call{std::move(function)} {}
    void on_taps(Context& context, std::span<const Tap> taps) override {
      if (!taps.empty()) call(context);
    }
    void run(Context& /*context*/) override {}
    std::function<void(Context&)> call;
  };
  const auto tap = [&](Context& context) { context.tap("layer", weights); };

  ExtensionManager manager{{{"w", weights}}};
  std::function<void(Context&)> step = [](Context&) {};
  SECTION("the extension that asks") { manager.extend(both(ask, both(edit, ask))); }
  SECTION("another, just before it asks") {
    manager.extend(ask, {.read_only = true});
    manager.extend(both(edit, ask));
  }
  SECTION("another, just after it has asked") {
    manager.extend(both(ask, edit));
    manager.extend(ask, {.read_only = true});
  }
  SECTION("one between two that only read") {
    manager.extend(ask, {.read_only = true});
    manager.extend(edit);
    manager.extend(ask, {.read_only = true});
  }
  SECTION("the step, between two taps") {
    manager.extend(AsksInTaps{ask}, {.takes_taps = true, .read_only = true});
    step = both(tap, both(edit, tap));
  }
  manager.step(step);
  CHECK(means == Numbers{2, 20});
}

TEST_CASE("extensions that only read share one computation") {
  struct Counting final : Model {
    [[nodiscard]] std::vector<Parameter> parameters() const override {
      ++reads;
      return {{"w", floats({1})}};
    }
    mutable int reads = 0;
  };
  const bool read_only = GENERATE(true, false);
  const auto model = std::make_shared<Counting>();
  ExtensionManager manager{model};
  for (int count = 0; count < 3; ++count)
    manager.extend([](Context& context) { static_cast<void>(context.statistics(Attribute::data)); },
                   {.read_only = read_only});
  manager.start();
  model->reads = 0;
  manager.step([](Context&) {});
  CHECK(model->reads == (read_only ? 1 : 3));
}
