#include <atomic>
#include <cmath>
#include <future>

#include "support/golden.hpp"
#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

using Events = std::vector<std::string>;

/// Notes each call, and throws from those that it is told to.
class Witness final : public Extension {
 public:
  Witness(std::string name, Events& events, Events throwing = {}, std::int64_t throws_at = -1)
      : name_{std::move(name)}, events_{&events}, throwing_{std::move(throwing)}, throws_at_{throws_at} {}

  void initialize(Context& /*context*/) override { note("initialize"); }
  void run(Context& context) override {
    note("call");
    context.report("seen", 1);
    if (context.progress().iteration == throws_at_) throw std::runtime_error{"first"};
  }
  void on_error(Context& /*context*/, std::exception_ptr /*error*/) override { note("on_error"); }
  void finalize(Context& /*context*/) override { note("finalize"); }

 private:
  void note(const std::string& call) {
    events_->push_back(call + ":" + name_);
    if (std::ranges::count(throwing_, call) > 0) throw std::runtime_error{call + " of " + name_};
  }

  std::string name_;
  Events* events_;
  Events throwing_;
  std::int64_t throws_at_;
};

class Calling final : public Reporter {
 public:
  explicit Calling(std::function<void(const Row&)> function) : function_{std::move(function)} {}
  void write(const Row& row) override { function_(row); }

 private:
  std::function<void(const Row&)> function_;
};

Value table(std::vector<std::string> labels, const std::string& name = "parameter") {
  const Numbers cells(labels.size());
  return Value{TensorView{cells}}.with_axes({std::make_shared<const Axis>(Axis{name, std::move(labels)})});
}

}  // namespace

TEST_CASE("extensions are named and called in Chainer's order", "[golden][device]") {
  const nlohmann::json recording = golden("order.json");
  for (const auto& recorded : recording["cases"]) {
    CAPTURE(recorded["name"]);
    Events events;
    const auto updater = scripted([&](Context& context) {
      events.push_back("update:" + std::to_string(context.progress().iteration));
      if (recorded["update_throws_at"] == context.progress().iteration) throw std::runtime_error{"first"};
    });
    updater->tensors = {{"w", floats({1})}};
    updater->on_finalize = [&] { events.emplace_back("updater_finalize"); };
    Trainer trainer{updater, iterations(recorded["iterations"])};
    const Events names = recorded["registered_names"];
    for (std::size_t index = 0; index < names.size(); ++index) {
      const auto& one = recorded["extensions"][index];
      trainer.extend(Witness{names[index], events, one["on_error_throws"] ? Events{"on_error"} : Events{},
                             one["throws_at"].is_null() ? -1 : one["throws_at"].get<int>()},
                     {every(iterations(one["period"])), one["name"].get<std::string>(),
                      one["priority"].is_null() ? std::nullopt : std::optional{one["priority"].get<int>()},
                      one["call_before_training"].get<bool>()});
    }
    const Recorder& recorder = trainer.extend(Recorder{});
    if (recorded["run_throws"]) {
      CHECK_THROWS_WITH(trainer.run(), "first");
    } else {
      trainer.run();
    }
    CHECK(events == recorded["events"].get<Events>());
    for (const std::string& name : names) {
      CHECK(std::ssize(recorder.iterations(name + "/seen")) == std::ranges::count(events, "call:" + name));
    }
  }
}

TEST_CASE("all that was initialized is finalized, and the first error is kept") {
  Events events;
  Trainer trainer{scripted(), iterations(1)};
  SECTION("when initialize throws") {
    trainer.extend(Witness{"a", events, {"on_error"}});
    trainer.extend(Witness{"b", events, {"initialize"}});
    CHECK_THROWS_WITH(trainer.run(), "initialize of b");
    CHECK(events == Events{"initialize:a", "initialize:b", "on_error:a", "finalize:a"});
  }
  SECTION("when finalize throws") {
    trainer.extend(Witness{"a", events, {"finalize"}});
    trainer.extend(Witness{"b", events, {"finalize"}});
    CHECK_THROWS_WITH(trainer.run(), "finalize of a");
    CHECK(events.back() == "finalize:b");
  }
  CHECK_THROWS_WITH(trainer.run(), says("has run already"));
}

TEST_CASE("a loop of the user's own has both moments, and an extension can skip the update") {
  class SkipsEven final : public Extension {
   public:
    void before_update(Context& context) override {
      due.push_back(context.due());
      if (context.progress().iteration % 2 == 0) context.skip_update();
    }
    void run(Context& context) override { context.request_stop(); }
    std::vector<bool> due;
  };
  ExtensionManager manager;
  const SkipsEven& extension = manager.extend(SkipsEven{}, {.trigger = every(iterations(3))});
  std::vector<bool> updated;
  while (manager.running()) manager.step([&](Context& context) { updated.push_back(context.before_update()); });
  manager.finish();
  CHECK(updated == std::vector{true, false, true});
  CHECK(extension.due == std::vector{false, false, true});
  CHECK(manager.stop_requested());
}

TEST_CASE("a key goes under its extension's name, unless it is absolute") {
  Trainer trainer{scripted(count_up), iterations(1)};
  trainer.extend(
      [](Context& context) {
        context.report("own", 1);
        context.report("/main/lr", 2);
      },
      {.name = "mine"});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  CHECK(recorder.values("main/x") == Numbers{0});
  CHECK(recorder.values("mine/own") == Numbers{1});
  CHECK(recorder.values("main/lr") == Numbers{2});
}

TEST_CASE("what a report cannot hold is refused in the step that reports it") {
  const auto refusal = [](const std::string& key, const Value& value = 1) {
    ExtensionManager manager;
    manager.step([&](Context& context) {
      context.report("a/b/c", 1);
      context.report("a/t", table({"x"}));
      context.report(key, value);
    });
  };
  for (const std::string& key : Events{"", "a//d", "a/..", "a/./d", "a/\xff", std::string{"a/\0", 3}, "a/iteration",
                                       "main/epoch", "a/b", "a/b/c/d", "a/parameter", "arrays/x"}) {
    CAPTURE(key);
    CHECK_THROWS_WITH(refusal(key), says("Choose another key"));
  }
  CHECK_THROWS_WITH(refusal("a/t"), says("it had the axes \"parameter\", and now has the shape []"));
  CHECK_THROWS_WITH(refusal("a/t", table({"x", "x"})), says("\"x\" comes twice"));
  CHECK_THROWS_WITH(refusal("a/u", table({"\xff"})), says("UTF-8"));
  CHECK_THROWS_WITH(refusal("a/u", table({"x"}, "b")), says("is taken by"));
  CHECK_THROWS_WITH(ExtensionManager({{"w"}, {"w"}}), says("two parameters are named"));
}

TEST_CASE("a reporter that is held up holds up training, and loses no row") {
  std::promise<void> release;
  std::atomic<std::int64_t> steps = 0;
  std::int64_t written = 0;
  std::int64_t greatest_lead = 0;
  Trainer trainer{scripted([&](Context& context) {
                    steps = context.progress().iteration;
                    if (steps == 1000) release.set_value();
                  }),
                  iterations(20'000)};
  trainer.extend(Calling{[&](const Row& row) {
    if (written == 0) release.get_future().wait();
    written += row.progress.iteration == written + 1 ? 1 : 0;
    greatest_lead = std::max(greatest_lead, steps - written);
  }});
  trainer.run();
  CHECK(written == 20'000);
  CHECK(greatest_lead <= 1025);
}

TEST_CASE("a reporter's error ends the run, and the other reporters get every row") {
  Trainer trainer{scripted(count_up), iterations(100'000)};
  trainer.extend(Calling{[](const Row&) { throw FileError{"broken"}; }});
  const Recorder& recorder = trainer.extend(Recorder{});
  CHECK_THROWS_WITH(trainer.run(), "broken");
  CHECK(trainer.progress().iteration < 100'000);
  CHECK(std::ssize(recorder.rows) == trainer.progress().iteration);
}

TEST_CASE("a summary is stable, weighted, and takes only numbers", "[device]") {
  Summary constant;
  for (int count = 0; count < 1000; ++count) constant.add(1000.1);
  CHECK(constant.std().item() == 0);
  CHECK(constant.mean().item() == 1000.1);

  Summary summary;
  CHECK(std::isnan(summary.mean().item()));
  summary.add(floats({1}), 3);
  summary.add(floats({5}), 1);
  CHECK(summary.mean().item() == 2);
  CHECK(summary.std().item() == Approx(std::sqrt(3)));
  CHECK(summary.max().item() == 5);
  CHECK_THROWS_WITH(summary.add(floats({1, 2})), says("single numbers"));
}
