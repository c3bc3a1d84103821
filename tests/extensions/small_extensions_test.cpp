#include <cmath>
#include <csignal>
#include <spotter/extensions.hpp>

#include "nn/models.hpp"
#include "support/golden.hpp"
#include "support/notices.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

Schedule recorded_shift(const std::string& name, const nlohmann::json& args) {
  const auto given = [&](const char* key) {
    return args.contains(key) && !args[key].is_null() ? std::optional<double>{args[key]} : std::nullopt;
  };
  const ShiftOptions options{given("init"), given("target")};
  if (name == "ExponentialShift") return ExponentialShift{"lr", args["rate"], options};
  if (name == "StepShift") return StepShift{"lr", args["gamma"], args["step"], options};
  if (name == "MultistepShift")
    return MultistepShift{"lr", args["gamma"], numbers<std::int64_t>(args["step_value"]), options};
  if (name == "PolynomialShift") return PolynomialShift{"lr", args["rate"], args["max_count"], options};
  if (name == "InverseShift") return InverseShift{"lr", args["gamma"], args["power"], options};
  if (name == "LinearShift") return LinearShift{"lr", args["value_range"], args["time_range"]};
  return WarmupShift{"lr", given("warmup_start"), args.at("warmup_iter"), given("init")};
}

}  // namespace

TEST_CASE("shifts equal Chainer's, corrected, also over a resume", "[golden]") {
  const nlohmann::json recording = golden("schedules.json");
  for (const auto& recorded : recording["cases"]) {
    const std::int64_t length = recorded["iterations"];
    for (const std::int64_t resume_after : {std::int64_t{0}, std::int64_t{3}, length - 2}) {
      CAPTURE(recorded["shift"], recorded["args"], resume_after);
      Numbers used;
      SavedState state;
      for (const std::int64_t end : {resume_after, length + 1}) {
        const auto updater = scripted([&](Context& context) { used.push_back(context.hyperparameters().at("lr")); },
                                      recorded["dataset_size"], recorded["batch_size"]);
        updater->lr = recorded["optimizer_value"];
        Trainer trainer{updater, iterations(end)};
        trainer.extend(recorded_shift(recorded["shift"], recorded["args"]),
                       {.trigger = every(interval(recorded["trigger"]))});
        trainer.extend(Checkpoint{state, resume_after}, {.priority = -100});
        trainer.run();
      }
      check_close(used, numbers(expected(recorded, "values")), 1e-15, 1e-12);
    }
  }
}

TEST_CASE("built-in extensions have Chainer's priorities", "[golden]") {
  const std::map<std::string, ExtensionOptions> ours = {
      {"Evaluator", Evaluator{[](const BatchSink&) {}}.defaults()},
      {"ParameterStatistics", ParameterStatistics{}.defaults()},
      {"observe_lr", observe_lr().defaults()},
      {"MicroAverage", MicroAverage{"a", "b", "c", iterations(1)}.defaults()},
      {"FailOnNonNumber", FailOnNonNumber{}.defaults()},
      {"DumpGraph", DumpGraph{"graph.dot"}.defaults()},
      {"snapshot", Snapshot{"result"}.defaults()},
      {"ExponentialShift", ExponentialShift{"lr", 1}.defaults()}};
  const nlohmann::json recording = golden("order.json");
  std::size_t compared = 0;
  for (const auto& recorded : recording["defaults"]) {
    if (!ours.contains(recorded["extension"])) continue;
    CHECK(ours.at(recorded["extension"]).priority.value_or(priority::reader) == recorded["priority"]);
    ++compared;
  }
  CHECK(compared == ours.size());
}

TEST_CASE("cosine decay, and the rate that each step used") {
  Trainer trainer{scripted(), iterations(5)};
  trainer.extend(CosineDecay{"lr", 3, {.target = 0.2}});
  trainer.extend(observe_lr());
  trainer.extend(ObserveValue{
      "twice", [](const Context& context) { return 2.0 * static_cast<double>(context.progress().iteration); }});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  check_close(recorder.values("main/lr"), {1, 0.8, 0.4, 0.2, 0.2}, 1e-15);
  CHECK(recorder.values("main/twice").back() == 10);
}

TEST_CASE("a warm-up and a decay may be attached in either order") {
  const bool warm_up_first = GENERATE(true, false);
  Trainer trainer{scripted(), iterations(5)};
  if (warm_up_first) trainer.extend(WarmupShift{"lr", 0.0, 2});
  trainer.extend(ExponentialShift{"lr", 0.5});
  if (!warm_up_first) trainer.extend(WarmupShift{"lr", 0.0, 2});
  trainer.extend(observe_lr());
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  CHECK(recorder.values("main/lr") == Numbers{0, 0.5, 1, 0.125, 0.0625});
}

TEST_CASE("a misspelt hyperparameter is refused, and a target of zero works") {
  Trainer misspelt{scripted(), iterations(1)};
  misspelt.extend(ExponentialShift{"rl", 0.5});
  CHECK_THROWS_WITH(misspelt.run(), says("no hyperparameter \"rl\"") && says("\"lr\""));

  const auto updater = scripted();
  Trainer trainer{updater, iterations(2)};
  trainer.extend(ExponentialShift{"lr", 0.5, {.target = 0}});
  trainer.run();
  CHECK(updater->lr == 0.25);
}

TEST_CASE("a micro average is on time, and keeps its window over a resume", "[device]") {
  const auto step = [](Context& context) {
    if (context.progress().iteration == 4) return;
    context.report("right", floats({1}));
    context.report("all", static_cast<double>(context.progress().iteration));
  };
  SavedState state;
  for (const std::int64_t end : {2, 5}) {
    Trainer trainer{scripted(step), iterations(end)};
    trainer.extend(MicroAverage{"right", "all", "share", iterations(4)});
    trainer.extend(Checkpoint{state, 2});
    const Recorder& recorder = trainer.extend(Recorder{});
    trainer.run();
    CHECK(recorder.iterations("share") == (end == 2 ? Iterations{} : Iterations{4}));
    CHECK(recorder.values("share") == (end == 2 ? Numbers{} : Numbers{0.5}));
  }

  Trainer sampled{scripted(step), iterations(4)};
  sampled.extend(MicroAverage{"right", "all", "share", iterations(4)}, {.trigger = every(iterations(4))});
  CHECK_THROWS_WITH(sampled.run(), says("Give the window to the constructor"));
}

TEST_CASE("the first non-number is named with its iteration", "[device]") {
  const auto [place, message] =
      GENERATE(table<int, std::string>({{0, "\"main/loss\" is infinite"},
                                        {1, "the gradient of \"l1/W\" has 0 NaN and 1 infinite"},
                                        {2, "the data of \"l1/W\""}}));
  const std::vector tensors{floats({1}), floats({1}), floats({1})};
  const auto updater = scripted([&, place = place](Context& context) {
    if (context.progress().iteration == 3) tensors[place].copy_from(floats({INFINITY}));
    context.report("loss", tensors[0]);
  });
  updater->tensors = {{"empty", floats({})}, {"l1/W", tensors[2], tensors[1]}};
  Trainer trainer{updater, iterations(GENERATE(5, 100))};
  trainer.extend(FailOnNonNumber{});
  CHECK_THROWS_WITH(trainer.run(), says("at iteration 3") && says(message));
  CHECK(trainer.progress().iteration <= 32);
}

TEST_CASE("a mask may be infinite, and ruined weights displace no saved ones", "[device]") {
  const ScratchFolder folder;
  const Tensor weight = floats({1});
  const auto updater = scripted([&](Context& context) {
    if (context.progress().iteration == 4) weight.copy_from(floats({NAN}));
  });
  updater->tensors = {{"mask", floats({0, -INFINITY}), std::nullopt, false}, {"w", weight}};
  Trainer trainer{updater, iterations(9)};
  trainer.extend(FailOnNonNumber{});
  trainer.extend(Snapshot{folder.path(), *updater, {.keep = 1}}, {.trigger = every(iterations(2))});
  CHECK_THROWS_WITH(trainer.run(), says("at iteration 4") && !says("mask"));
  CHECK(newest_snapshot(folder.path()) == folder / "snapshot_iter_2.h5");
}

TEST_CASE("a graph has layers, shapes and counts, and keeps names as text", "[device]") {
  const ScratchFolder folder;
  nn::Sequential model = small_model();
  model.add("say \"hi\"", nn::ReLU{});
  Trainer trainer{nn::classifier(model, nn::SGD{}, small_data(3).batches(3)), iterations(2)};
  trainer.extend(DumpGraph{folder / "new" / "graph.dot"});
  trainer.run();
  CHECK_THAT(read_file(folder / "new" / "graph.dot"),
             says("label=\"31 parameters\"") &&
                 says(R"(l1: Linear\nl1/W [4, 3]\nl1/b [4]\n16 parameters\noutput [4])") && says("n2 -> n3") &&
                 says(R"(\"hi)") && !says(" \"hi"));
}

TEST_CASE("a signal finishes the step and saves, and the program's handler comes back") {
  const ScratchFolder folder;
  const int signal = GENERATE(SIGINT, SIGTERM);
  const auto own = std::signal(signal, SIG_IGN);
  Trainer trainer{scripted([&](Context& context) {
                    if (context.progress().iteration == 3) std::raise(signal);
                  }),
                  iterations(10)};
  const StopOnSignal& stop = trainer.extend(StopOnSignal{});
  trainer.extend(Snapshot{folder.path()}, {.trigger = every(iterations(100))});
  trainer.run();
  CHECK(trainer.progress().iteration == 3);
  CHECK(stop.received() == signal);
  CHECK(std::filesystem::exists(folder / "snapshot_iter_3_stop.h5"));
  CHECK(std::signal(signal, own) == SIG_IGN);
}

TEST_CASE("a decay with a delay takes over from a warm-up without a jump, and one without gets a notice") {
  const auto rates_with = [](auto decay) {
    Numbers used;
    const auto updater = scripted([&](Context& context) { used.push_back(context.hyperparameters().at("lr")); });
    updater->lr = 0.1;
    Trainer trainer{updater, iterations(101)};
    trainer.extend(std::move(decay));
    trainer.extend(WarmupShift{"lr", 0.0, 30});
    trainer.run();
    return Numbers{used[15], used[30], used[31], used[65], used[100]};
  };
  const Notices notices;
  check_close(rates_with(CosineDecay{"lr", 70, {.delay = 30}}), {0.05, 0.1, 0.0999496533, 0.05, 0}, 1e-9);
  check_close(rates_with(ExponentialShift{"lr", 0.5, {.delay = 30}}), {0.05, 0.1, 0.05, 0x1p-35 / 10, 0x1p-70 / 10}, 0,
              1e-12);
  check_close(rates_with(StepShift{"lr", 0.5, 50}), {0.05, 0.1, 0.1, 0.05, 0.025}, 1e-15);
  CHECK(notices.all().empty());

  CHECK(rates_with(CosineDecay{"lr", 100})[2] == Approx(0.078).margin(1e-3));
  REQUIRE(notices.all().size() == 1);
  CHECK_THAT(notices.all()[0], says("\"lr\"") && says(".delay = 30"));
  CHECK_THROWS_WITH((CosineDecay{"lr", 10, {.delay = -1}}), says("delay"));
}

TEST_CASE("a schedule that would scale a value of zero says so once") {
  const Notices notices;
  const std::optional<double> init = GENERATE(std::optional<double>{}, std::optional{0.1});
  const auto updater = scripted();
  updater->lr = 0;
  Trainer trainer{updater, iterations(2)};
  trainer.extend(ExponentialShift{"lr", 0.5, {.init = init}});
  trainer.run();
  CHECK(updater->lr == (init ? 0.025 : 0));
  REQUIRE(notices.all().size() == (init ? 0 : 1));
  for (const std::string& message : notices.all()) CHECK_THAT(message, says("\"lr\": the model's value is 0"));
}
