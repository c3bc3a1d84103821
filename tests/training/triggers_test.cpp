#include <cmath>
#include <thread>

#include "support/golden.hpp"
#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

std::shared_ptr<Scripted> as_recorded(const nlohmann::json& recorded, const std::string& key = "loss") {
  const auto step = [&recorded, key](Context& context) {
    if (!recorded.contains("values")) return;
    const auto& value = recorded["values"].at(context.previous().iteration);
    if (!value.is_null()) context.report(key, number(value));
  };
  return scripted(step, recorded["dataset_size"], recorded["batch_size"]);
}

std::shared_ptr<Scripted> reporting(const Numbers& losses) {
  return scripted([losses](Context& context) {
    if (const double loss = losses.at(context.previous().iteration); loss != -1)
      context.report("loss", floats({static_cast<float>(loss)}));
  });
}

/// With `resume_after`, the run stops there and a new one continues it.
Iterations firings(const Trigger& trigger, const std::shared_ptr<Scripted>& updater, std::int64_t length,
                   std::int64_t resume_after = 0) {
  Iterations fired;
  SavedState state;
  for (const std::int64_t end : {resume_after, length}) {
    Trainer trainer{updater, iterations(end)};
    trainer.extend([&](Context& context) { fired.push_back(context.progress().iteration); }, {.trigger = trigger});
    trainer.extend(Checkpoint{state, resume_after});
    trainer.run();
  }
  return fired;
}

Progress end_of(const std::shared_ptr<Scripted>& updater, const Trigger& stop) {
  Trainer trainer{updater, stop};
  trainer.run();
  return trainer.progress();
}

}  // namespace

TEST_CASE("triggers fire as Chainer's, corrected, with and without a resume", "[golden]") {
  const nlohmann::json recording = golden("triggers.json");
  const auto check = [](const nlohmann::json& recorded, const Trigger& trigger, std::int64_t length) {
    CAPTURE(recorded);
    for (const std::int64_t resume_after : {std::int64_t{0}, length / 2}) {
      CHECK(firings(trigger, as_recorded(recorded), length, resume_after) ==
            expected(recorded, "fires").get<Iterations>());
    }
  };
  for (const auto& recorded : recording["interval"]) check(recorded, every(interval(recorded)), recorded["iterations"]);
  for (const auto& recorded : recording["manual"]) {
    std::vector<Interval> points;
    for (const auto& point : recorded["points"])
      points.push_back(interval({{"period", point}, {"unit", recorded["unit"]}}));
    check(recorded, manual_schedule(points), recorded["iterations"]);
  }
  for (const auto& recorded : recording["best_value"]) {
    const auto best = recorded["kind"] == "min" ? min_value : max_value;
    check(recorded, best("loss", interval(recorded["check"])), std::ssize(recorded["values"]));
  }
  for (const auto& recorded : recording["once"]) {
    CHECK(firings(once({.call_on_resume = recorded["call_on_resume"]}), scripted(), recorded["iterations"],
                  recorded["resume_after"]) == recorded["fires"].get<Iterations>());
  }
}

TEST_CASE("runs stop as Chainer's, corrected", "[golden]") {
  const nlohmann::json recording = golden("triggers.json");
  for (const auto& recorded : recording["stop"]) {
    CAPTURE(recorded);
    const Progress end = end_of(as_recorded(recorded), after(interval(recorded)));
    CHECK(end.iteration == expected(recorded, "stopped_at"));
    CHECK(std::floor(end.epoch()) == expected(recorded, "epoch"));
  }
  for (const auto& recorded : recording["early_stopping"]) {
    CAPTURE(recorded);
    const std::string key = recorded["monitor"];
    const bool rises =
        recorded["mode"] == "max" || (recorded["mode"] == "auto" && key.find("accuracy") != std::string::npos);
    const Trigger early = early_stopping(key, rises ? Direction::maximize : Direction::minimize,
                                         {interval(recorded["check"]), recorded["patience"]});
    CHECK(end_of(as_recorded(recorded, key), any_of({after(interval(recorded["max"])), early})).iteration ==
          expected(recorded, "stopped_at"));
  }
}

TEST_CASE("a limit is no period") {
  CHECK(end_of(scripted(), after(iterations(0))).iteration == 0);
  CHECK(firings(every(iterations(6)), scripted(), 10, 12) == Iterations{6, 12});
  CHECK_THROWS_WITH(every(iterations(0)), says("period is zero"));
  CHECK_THROWS_AS(epochs(-1), ArgumentError);
  CHECK_THROWS_AS(end_of(scripted(), after(epochs(1))), ArgumentError);
}

TEST_CASE("an interval does not fire because of a resume") {
  CHECK(firings(every(epochs(3)), scripted({}, 4, 4), 10, 5) == Iterations{3, 6, 9});
}

TEST_CASE("NaN is never the best value, and a missing key is named", "[device]") {
  CHECK(firings(min_value("loss", iterations(1)), reporting({NAN, 0.5, 0.4, 0.6}), 4) == Iterations{2, 3});
  CHECK_THROWS_WITH(firings(min_value("lost", iterations(1)), reporting({1}), 1),
                    says("\"main/lost\"") && says("\"main/loss\""));
}

TEST_CASE("early stopping needs its minimum change, and remembers over a resume", "[device]") {
  const auto early = [](double min_delta) {
    return early_stopping("loss", Direction::minimize, {iterations(1), 2, min_delta});
  };
  const Numbers losses{4, 3, 2.9, 2.8, 1, 1, 1};
  CHECK(firings(early(0.5), reporting(losses), 4, 3) == Iterations{4});
  CHECK(end_of(reporting(losses), early(0)).iteration == 7);
}

TEST_CASE("a check uses what its window collected, though the last step has no value") {
  const Trigger early = early_stopping("loss", Direction::minimize, {iterations(2), 1});
  CHECK(end_of(reporting({1, -1, 2, -1, 3, -1}), early).iteration == 4);
}

TEST_CASE("a time trigger fires once for each step that passes a multiple of its period") {
  constexpr double period = 0.005;
  Trainer trainer{scripted([](Context& context) {
                    if (context.progress().iteration == 2) std::this_thread::sleep_for(std::chrono::milliseconds{50});
                  }),
                  iterations(8)};
  trainer.extend([](Context& context) { context.report("/main/fired", 1); },
                 {.trigger = every(std::chrono::duration<double>{period})});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  Iterations passing;
  for (const Row& row : recorder.rows) {
    if (std::floor(row.progress.elapsed_time / period) > std::floor(row.previous.elapsed_time / period))
      passing.push_back(row.progress.iteration);
  }
  CHECK(std::ranges::count(passing, 2) == 1);
  CHECK(recorder.iterations("fired") == passing);
}

TEST_CASE("a predicate, the end, and any of them") {
  const Trigger third = when([](const Context& context) { return context.progress().iteration == 3; });
  CHECK(firings(any_of({third, at_end(), every(iterations(4))}), scripted(), 9) == Iterations{3, 4, 8, 9});
}
