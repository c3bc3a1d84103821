#include <cmath>
#include <spotter/extensions/skip_spikes.hpp>

#include "support/runs.hpp"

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
