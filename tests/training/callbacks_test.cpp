// Steps in two halves, and findings from before the first step.

#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

using Events = std::vector<std::string>;

/// Notes each call, and throws from the one that it is told to.
class CallLog final : public Extension {
 public:
  explicit CallLog(Events& events, std::string throwing = {}) : events_{&events}, throwing_{std::move(throwing)} {}

  [[nodiscard]] ExtensionOptions defaults() const override { return {.takes_taps = true}; }
  void on_taps(Context& /*context*/, std::span<const Tap> /*taps*/) override { note("on_taps"); }
  void before_update(Context& /*context*/) override { note("before_update"); }
  void run(Context& /*context*/) override { note("run"); }
  void on_finding(Context& /*context*/, const Finding& /*finding*/) override { note("on_finding"); }
  void on_stop(Context& /*context*/) override { note("on_stop"); }
  void on_error(Context& /*context*/, std::exception_ptr /*error*/) override { note("on_error"); }
  void finalize(Context& /*context*/) override { note("finalize"); }

 private:
  void note(const std::string& call) {
    events_->push_back(call);
    if (call == throwing_) throw std::runtime_error{"planted"};
  }

  Events* events_;
  std::string throwing_;
};

void whole_step(Context& context) {
  context.count_examples(4);
  context.report("loss", 7);
  context.tap("layer", floats({1}));
  context.report(Finding{.rule = "mine"});
  static_cast<void>(context.before_update());
}

}  // namespace

TEST_CASE("begin_step and end_step make the calls that step makes, also when one throws") {
  const std::string throwing = GENERATE("", "on_taps", "on_finding", "before_update", "run");
  const auto events_of = [&](bool in_halves) {
    Events events;
    ExtensionManager manager{std::vector<Parameter>{}, {.length = iterations(2)}};
    manager.extend(CallLog{events, throwing});
    const Recorder& recorder = manager.extend(Recorder{});
    try {
      while (manager.running()) {
        in_halves ? whole_step(manager.begin_step()) : manager.step(whole_step);
        if (in_halves) manager.end_step();
      }
      manager.finish();
    } catch (const std::runtime_error& error) {
      events.emplace_back(error.what());
    }
    CHECK(!manager.running());
    CHECK(recorder.values("main/loss") == (throwing.empty() ? Numbers{7, 7} : Numbers{7}));
    CHECK(manager.progress().examples == (throwing.empty() ? 8 : 4));
    return events;
  };
  const Events events = events_of(true);
  CHECK(events == events_of(false));
  CHECK(Events(events.end() - 2, events.end()) ==
        (throwing.empty() ? Events{"on_stop", "finalize"} : Events{"finalize", "planted"}));
}

TEST_CASE("an error between begin_step and end_step ends the run and keeps the row") {
  Events events;
  const auto recorder = std::make_shared<Recorder>();
  const auto in_open_step = [&](const std::function<void(ExtensionManager&, Context&)>& action) {
    ExtensionManager manager;
    manager.extend(CallLog{events});
    manager.extend(recorder);
    Context& context = manager.begin_step();
    context.report("loss", 7);
    action(manager, context);
  };
  SECTION("the caller's own, passed to fail") {
    in_open_step([](ExtensionManager& manager, Context&) {
      manager.fail(std::make_exception_ptr(std::runtime_error{"mine"}));
      manager.fail(std::make_exception_ptr(std::runtime_error{"again"}));
      CHECK_THROWS_WITH(manager.end_step(), says("the run has ended"));
    });
  }
  SECTION("the caller's own, which destroys the manager") {
    CHECK_THROWS_WITH(in_open_step([](ExtensionManager&, Context&) { throw std::runtime_error{"mine"}; }), "mine");
  }
  SECTION("a key that is refused") {
    in_open_step([](ExtensionManager& manager, Context& context) {
      CHECK_THROWS_WITH(context.report("a//b", 1), says("Choose another key"));
      CHECK(!manager.running());
    });
  }
  SECTION("a second begin_step") {
    in_open_step(
        [](ExtensionManager& manager, Context&) { CHECK_THROWS_WITH(manager.begin_step(), says("do not nest")); });
  }
  SECTION("finish") {
    in_open_step(
        [](ExtensionManager& manager, Context&) { CHECK_THROWS_WITH(manager.finish(), says("end_step first")); });
  }
  SECTION("no end_step") {
    in_open_step([](ExtensionManager&, Context&) {});
  }
  CHECK(events == Events{"on_error", "finalize"});
  CHECK(recorder->values("main/loss") == Numbers{7});
}

TEST_CASE("end_step is refused without its begin_step") {
  ExtensionManager manager;
  CHECK_THROWS_WITH(manager.end_step(), says("begin_step"));
  CHECK_THROWS_WITH(manager.step([&](Context&) { manager.end_step(); }), says("begin_step"));
}

TEST_CASE("findings from before the first step reach every extension and reporter") {
  struct Early final : Extension {
    void prepare(Context& context) override { context.report(Finding{.rule = "prepare"}); }
    void initialize(Context& context) override { context.report(Finding{.rule = "initialize"}); }
    void run(Context& context) override { context.report(Finding{.rule = "run"}); }
  };
  struct Rules final : Reporter {
    void write(const Row& /*row*/) override {}
    void on_finding(const Finding& finding) override { seen.push_back(finding.rule); }
    Events seen;
  };
  Events events;
  ExtensionManager manager;
  manager.extend(Early{}, {.call_before_training = true});
  manager.extend(CallLog{events});
  const Rules& rules = manager.extend(Rules{});
  manager.finish();
  CHECK(rules.seen == Events{"prepare", "initialize", "run"});
  CHECK(std::ranges::count(events, "on_finding") == 3);
}

TEST_CASE("after reopen_gradients, taps count and before_update runs again") {
  Events events;
  ExtensionManager manager;
  manager.extend(CallLog{events});
  Context& context = manager.begin_step();
  CHECK(context.before_update());
  CHECK(!context.tapping());
  events.clear();
  CHECK(context.before_update());
  CHECK(events.empty());
  context.reopen_gradients();
  CHECK(context.tapping());
  CHECK(context.before_update());
  CHECK(std::ranges::count(events, "before_update") == 1);
  manager.end_step();
  CHECK_THROWS_WITH(context.reopen_gradients(), says("only the step calls it"));
}

TEST_CASE("a cancelled step is not counted and leaves no value") {
  ExtensionManager manager;
  const Recorder& recorder = manager.extend(Recorder{});
  whole_step(manager.begin_step());
  manager.cancel_step();
  CHECK_THROWS_WITH(manager.cancel_step(), says("begin_step"));
  manager.step(count_up);
  manager.finish();
  CHECK(recorder.iterations("main/x") == Iterations{1});
  CHECK(recorder.values("main/loss").empty());
  CHECK(manager.progress().examples == 1);
}

TEST_CASE("the manager's saved state counts an open step once it has called before_update") {
  const bool updated = GENERATE(false, true);
  ExtensionManager manager;
  manager.step(count_up);
  Context& context = manager.begin_step();
  if (updated) CHECK(context.before_update());
  SavedState state = manager.save_state();
  manager.end_step();

  ExtensionManager resumed;
  resumed.extend(Checkpoint{state, -1});
  resumed.start();
  CHECK(resumed.progress().iteration == (updated ? 2 : 1));
}
