#include <cmath>
#include <spotter/extensions/skip_spikes.hpp>

#include "support/runs.hpp"
#include "support/thread_ranks.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

/// A loop whose steps have the given loss and gradient.
struct Loop {
  Tensor grad = floats({0});
  ExtensionManager manager{{{.name = "w", .data = floats({1}), .grad = grad}}};
  SkipSpikes& guard;
  const Recorder& recorder = manager.extend(Recorder{});

  explicit Loop(const SkipSpikesOptions& options) : guard{manager.extend(SkipSpikes{options})} {}

  bool updates(double loss, float gradient) {
    Context& context = manager.begin_step();
    grad.copy_from(floats({gradient}));
    context.report("loss", loss);
    const bool allowed = context.before_update();
    manager.end_step();
    return allowed;
  }

  /// Leaves both with a mean of 2 and a standard deviation of 1 over the last three steps.
  void warm_up() {
    for (const float value : {50.F, 1.F, 2.F, 3.F}) REQUIRE(updates(value, -value));
  }
};

}  // namespace

TEST_CASE("SkipSpikes skips what lies more than six deviations above its window", "[device]") {
  const auto [loss, gradient, is_spike] = GENERATE(table<double, float, bool>(
      {{7.9, 7.9F, false}, {8.1, 2.F, true}, {2, 8.1F, true}, {-99, 0.F, false}, {NAN, 2.F, true}, {2, NAN, true}}));
  Loop loop{{.window = 3}};
  loop.warm_up();
  CHECK(loop.updates(loss, gradient) == !is_spike);
  loop.manager.finish();
  CHECK(loop.recorder.values("skip_spikes/skipped") == Numbers{0, 0, 0, 0, is_spike ? 1. : 0.});
}

TEST_CASE("SkipSpikes gives a finding after too many skips in a row, and then lets updates through") {
  struct Listener final : Extension {
    std::vector<Finding> findings;
    void run(Context& /*context*/) override {}
    void on_finding(Context& /*context*/, const Finding& finding) override { findings.push_back(finding); }
  };
  Loop loop{{.window = 3, .most_in_a_row = 2}};
  const Listener& listener = loop.manager.extend(Listener{});
  loop.warm_up();
  for (const bool expected : {false, false, true, true}) CHECK(loop.updates(20, 2) == expected);
  loop.manager.finish();
  REQUIRE(listener.findings.size() == 1);
  CHECK(listener.findings[0].rule == "skipped-updates");
  CHECK(listener.findings[0].iteration == 5);
}

TEST_CASE("SkipSpikes sees through a loss scale, and does not count its overflows") {
  Loop loop{{.window = 3}};
  loop.warm_up();
  loop.guard.set_loss_scale(1024);
  CHECK(!loop.updates(2, INFINITY));
  CHECK(loop.updates(2, 2048));
  loop.manager.finish();
  CHECK(loop.recorder.values("skip_spikes/skipped").back() == 0);
}

TEST_CASE("SkipSpikes keeps its window over a resume") {
  Loop first{{.window = 3}}, second{{.window = 3}};
  SavedState state;
  first.manager.extend(Checkpoint{state, 0});
  first.warm_up();
  state = first.manager.save_state();
  second.manager.extend(Checkpoint{state, 0});
  CHECK(!second.updates(8.1, 2));
  CHECK(second.updates(7.9, 2));
  CHECK_THROWS_WITH(SkipSpikes{{.window = 1}}, says("window at least 2"));
}

TEST_CASE("SkipSpikes keeps the step in whose middle the run was saved") {
  const bool is_spike = GENERATE(false, true);
  Loop first{{.window = 3}}, second{{.window = 3}};
  SavedState state;
  first.warm_up();
  Context& context = first.manager.begin_step();
  context.report("loss", is_spike ? 20 : 7);
  REQUIRE(context.before_update() == !is_spike);
  state = first.manager.save_state();
  first.manager.end_step();
  second.manager.extend(Checkpoint{state, 0});
  // After 2, 3 and 7 the limit is 19.9, and after 1, 2 and 3 it is 8.
  CHECK(second.updates(19, 2) == !is_spike);
  second.manager.finish();
  CHECK(second.recorder.values("skip_spikes/skipped") == Numbers{is_spike ? 2. : 0.});
}

TEST_CASE("SkipSpikes lets updates through after a resume with a lower limit than it has passed") {
  Loop first{{.window = 3}}, second{{.window = 3, .most_in_a_row = 1}};
  first.warm_up();
  REQUIRE(!first.updates(20, 2));
  SavedState state = first.manager.save_state();
  second.manager.extend(Checkpoint{state, 0});
  for (const bool expected : {false, true}) CHECK(second.updates(20, 2) == expected);
}

TEST_CASE("SkipSpikes is not misled by the loss of a rank with few examples or none") {
  const auto verdicts = on_ranks(2, [](const Rank& rank) {
    ExtensionManager manager{std::vector<Parameter>{}};
    manager.distribute(rank);
    manager.extend(SkipSpikes{{.window = 3}});
    std::vector<bool> allowed;
    const auto step = [&](double loss, std::int64_t examples, double weight) {
      manager.step([&](Context& context) {
        context.count_examples(examples);
        context.report("loss", loss, {.weight = weight});
        allowed.push_back(context.before_update());
      });
    };
    for (const double loss : {1, 2, 3}) step(loss, 1, 1);
    rank->rank() == 0 ? step(2, 99, 99) : step(50, 1, 1);
    rank->rank() == 0 ? step(2, 1, 1) : step(NAN, 0, 1);
    rank->rank() == 0 ? step(2, 1, 1) : step(NAN, 1, 1);
    manager.finish();
    return allowed;
  });
  for (const auto& allowed : verdicts) CHECK(allowed == std::vector{true, true, true, true, true, false});
}
