// The mechanics of findings. tests/python/test_health*.py have the rules at work in real training.

#include <algorithm>
#include <cmath>
#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>
#include <sstream>

#include "nn/models.hpp"
#include "support/held_stream.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

using Names = std::vector<std::string>;

/// As "RULE TENSOR ITERATION".
Names brief(const std::vector<Finding>& findings) {
  Names all;
  for (const Finding& finding : findings) {
    all.push_back(finding.rule);
    all.back().append(" ").append(finding.tensor).append(" ").append(std::to_string(finding.iteration));
  }
  return all;
}

/// Watches the parameter "w", whose data and gradient are functions of the iteration.
Names findings_for(const std::function<float(float)>& data, const std::function<float(float)>& grad,
                   const DiagnosisOptions& options = {}, bool trained = true) {
  const std::shared_ptr<Scripted> updater = scripted([&](Context& context) {
    const auto iteration = static_cast<float>(context.progress().iteration);
    static_cast<void>(context.before_update());
    updater->tensors[0].data.copy_from(floats({data(iteration)}));
    updater->tensors[0].grad.value().copy_from(floats({grad(iteration)}));
  });
  updater->tensors = {{"w", floats({data(0)}), floats({0}), trained}};
  Trainer trainer{updater, iterations(70)};
  trainer.extend(ParameterStatistics{{.update = true}});
  std::ostringstream out;
  const HealthCheck& health = trainer.extend(HealthCheck{{.diagnosis = options, .out = &out}});
  trainer.run();
  return brief(health.findings());
}

float drifting(float iteration) { return 1 + iteration / 1000; }
float one(float /*iteration*/) { return 1; }

/// The loss is NaN from iteration 5 on.
void breaks_at_5(Context& context) { context.report("loss", context.progress().iteration < 5 ? 1.0 : NAN); }

/// The sixth example holds a NaN, and so does the third batch.
nn::Iterator tainted_batches() {
  const nn::Dataset clean = small_data(8);
  std::vector<float> inputs = clean.x().to_host<float>();
  inputs[15] = NAN;
  return nn::Dataset{Tensor::from(inputs, clean.x().shape(), device()), clean.t()}.batches(2, {.shuffle = false});
}

}  // namespace

TEST_CASE("a finding is given once, with the first iteration that showed it") {
  CHECK(findings_for(drifting, one).empty());
  CHECK(findings_for(drifting, [](float at) { return at == 30 || at == 60 ? at : 1; }) == Names{"gradient-spike w 30"});
  CHECK(findings_for(drifting, [](float at) { return 100 * at; }) == Names{"exploding-gradient w 11"});
  CHECK(findings_for([](float at) { return drifting(std::min(at, 9.0F)); }, one) == Names{"unchanged-parameter w 10"});
  CHECK(findings_for(drifting, [](float at) { return at < 4 ? 1 : 0; }) == Names{"all-zero w 4"});
  CHECK(findings_for([](float at) { return at < 7 ? drifting(at) : at; }, one) == Names{"large-update w 7"});
  CHECK(findings_for([](float at) { return 1 + at * 0x1p-23F; }, one) == Names{"small-update w 1"});
}

TEST_CASE("short faults, frozen parameters and ignored findings are passed over") {
  CHECK(findings_for(drifting, [](float at) { return at > 10 && at < 40 ? 0 : 1; }).empty());
  CHECK(findings_for(one, one, {}, false).empty());
  CHECK(findings_for(one, one, {.ignore = {"unchanged-*:w"}}).empty());
  CHECK(findings_for(one, one, {.ignore = {"unchanged-*:other"}}).size() == 1);
  CHECK(findings_for(one, one, {.thresholds = {.patience = 100}}).empty());
}

TEST_CASE("a user's rule is applied beside the others", "[device]") {
  HealthRule rule{"too-big", "Shrink it.", [](const HealthSample& sample, Verdicts& verdicts) {
                    for (const TensorHealth& data : sample.data)
                      verdicts.judge(data.name, data.absmax > 1.0205, [] { return "It is big."; });
                  }};
  CHECK(findings_for(drifting, one, {.rules = {rule}}) == Names{"too-big w 21"});
  rule.name = "unchanged-parameter";
  CHECK(findings_for(one, one, {.rules = {rule}}).empty());
  CHECK_THROWS_WITH((Diagnosis{{.rules = {rule, rule}}}), says("a name of its own"));
}

TEST_CASE("a user's rule reads a table that the built-in ones do not", "[device]") {
  const HealthRule rule{"outliers", "", [](const HealthSample& sample, Verdicts& verdicts) {
                          const Value& table = sample.tables.at("parameters/data/kurtosis");
                          const Numbers cells = table.to_host();
                          verdicts.judge(table.axes()[0]->labels[1], cells[1] > cells[0], [] { return ""; });
                        }};
  const auto updater = scripted();
  updater->tensors = {{"even", floats({1, -1, 1, -1})}, {"peaked", floats({0, 0, 0, 9})}};
  Trainer trainer{updater, iterations(2)};
  trainer.extend(ParameterStatistics{{.statistics = {Statistic::kurtosis}}});
  std::ostringstream out;
  const HealthCheck& health = trainer.extend(HealthCheck{{.diagnosis = {.rules = {rule}}, .out = &out}});
  trainer.run();
  CHECK(brief(health.findings()) == Names{"outliers peaked 1"});
}

TEST_CASE("another extension's findings are printed, and those of one rule share a line") {
  Trainer trainer{scripted(), iterations(4)};
  trainer.extend([](Context& context) {
    const std::int64_t iteration = context.progress().iteration;
    context.report(Finding{"warm", std::to_string(iteration), iteration, "It is 40.", "Cool it."});
  });
  std::ostringstream out;
  trainer.extend(HealthCheck{{.action = OnFinding::stop, .out = &out}});
  trainer.run();
  CHECK(out.str() ==
        "spotter: warm in \"1\" from iteration 1: It is 40. Cool it.\n"
        "spotter: warm in 3 tensors, first \"2\" from iteration 2: It is 40. Cool it.\n");
}

TEST_CASE("the first NaN is named in the order of computation", "[device]") {
  const bool watches_layers = GENERATE(true, false);
  Trainer trainer{nn::classifier(small_model(), nn::SGD{}, tainted_batches()), iterations(5)};
  trainer.extend(ParameterStatistics{});
  if (watches_layers) trainer.extend(ActivationStatistics{});
  std::ostringstream out;
  const HealthCheck& health = trainer.extend(HealthCheck{{.out = &out}});
  trainer.run();
  CHECK(brief(health.findings()) == Names{watches_layers ? "non-finite input 3" : "non-finite main/loss 3"});
  CHECK(out.str() == "spotter: " + to_string(health.findings().at(0)) + "\n");
}

TEST_CASE("a NaN of the backward pass is traced to the last layer that has one", "[device]") {
  const auto updater = scripted([](Context& context) {
    for (const char* name : {"a", "b", "c"}) context.tap(name, floats({1}));
    context.tap("c", floats({1}), {.grad = true});
    context.tap("b", floats({INFINITY}), {.grad = true});
    context.tap("a", floats({NAN}), {.grad = true});
  });
  updater->tensors = {{"a/W", floats({1}), floats({NAN})}, {"c/W", floats({1}), floats({1})}};
  Trainer trainer{updater, iterations(2)};
  trainer.extend(ParameterStatistics{});
  trainer.extend(ActivationStatistics{});
  std::ostringstream out;
  const HealthCheck& health = trainer.extend(HealthCheck{{.out = &out}});
  trainer.run();
  CHECK(brief(health.findings()) == Names{"non-finite b 1"});
}

TEST_CASE("either guard keeps a NaN out of the weights", "[device]") {
  const bool on_device = GENERATE(true, false);
  nn::Optimizer optimizer{nn::Adam{},
                          on_device ? std::vector<nn::Hook>{nn::NonFiniteGuard{}} : std::vector<nn::Hook>{}};
  const auto updater = nn::classifier(small_model(), std::move(optimizer), tainted_batches());
  Trainer trainer{updater, iterations(4)};
  if (!on_device) trainer.extend(SkipNonFinite{});
  std::vector<Numbers> weights;
  trainer.extend([&](Context&) { weights.push_back(all_weights(*updater)); });
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  CHECK(weights[1] != weights[0]);
  CHECK(weights[2] == weights[1]);
  CHECK(weights[3] != weights[2]);
  CHECK(std::ranges::all_of(weights[3], [](double weight) { return std::isfinite(weight); }));
  if (!on_device) CHECK(recorder.values("skip_non_finite/skipped") == Numbers{0, 0, 1, 1});
}

TEST_CASE("a finding can stop the run, and save it first") {
  const ScratchFolder folder;
  const OnFinding action = GENERATE(OnFinding::warn, OnFinding::stop, OnFinding::snapshot_and_stop);
  std::ostringstream out;
  Trainer trainer{scripted(breaks_at_5), iterations(50)};
  trainer.extend(HealthCheck{{.action = action, .folder = folder.path(), .out = &out}});
  trainer.run();
  CHECK(trainer.progress().iteration == (action == OnFinding::warn ? 50 : 5));
  CHECK(exists(folder / "finding_iter_5.h5") == (action == OnFinding::snapshot_and_stop));
  CHECK_THROWS_WITH(HealthCheck{{.action = OnFinding::snapshot_and_stop}}, says("needs a folder"));
}

TEST_CASE("the snapshot of a finding is refused where it would lack the other ranks' shards") {
  const ScratchFolder folder;
  ExtensionManager manager{{{.name = "s", .data = floats({1}), .sharded = true}}};
  manager.extend(HealthCheck{{.action = OnFinding::snapshot_and_stop, .folder = folder.path()}});
  CHECK_THROWS_WITH(manager.start(), says("cannot save sharded parameters"));
}

TEST_CASE("a run that was stopped for a NaN stops again when it is resumed") {
  const ScratchFolder folder;
  std::ostringstream out;
  for (const std::int64_t end : {5, 6}) {
    Trainer trainer{scripted(breaks_at_5), iterations(50)};
    trainer.extend(Snapshot{folder.path(), {.autoload = true}}, {.trigger = every(iterations(100))});
    trainer.extend(HealthCheck{{.action = OnFinding::stop, .out = &out}});
    trainer.run();
    CHECK(trainer.progress().iteration == end);
  }
}

TEST_CASE("neither an ignored infinity nor a held-out NaN hides a later NaN") {
  Trainer trainer{scripted([](Context& context) {
                    context.tap("scores", floats({0, -INFINITY}));
                    if (context.progress().iteration >= 2) context.report("validation/loss", NAN);
                    breaks_at_5(context);
                  }),
                  iterations(9)};
  trainer.extend(ActivationStatistics{});
  std::ostringstream out;
  const HealthCheck& health =
      trainer.extend(HealthCheck{{.diagnosis = {.ignore = {"non-finite:scores"}}, .out = &out}});
  trainer.run();
  CHECK(brief(health.findings()) == Names{"non-finite validation/loss 2", "non-finite main/loss 5"});
}

TEST_CASE("a resumed report has each finding once", "[device]") {
  const ScratchFolder folder;
  const std::int64_t saved_at = GENERATE(3, 5, 7);
  SavedState state;
  std::ostringstream out;
  for (int attempt = 0; attempt < 2; ++attempt) {
    Trainer trainer{scripted(breaks_at_5), iterations(9)};
    trainer.extend(Checkpoint{state, saved_at});
    trainer.extend(HealthCheck{{.out = &out}});
    trainer.extend(Hdf5Reporter{folder / "report.h5"});
    trainer.run();
    CHECK(brief(ReportReader{folder / "report.h5"}.findings()) == Names{"non-finite main/loss 5"});
  }
}

TEST_CASE("the flight recorder has every step that the report passes over", "[device]") {
  const ScratchFolder folder;
  const bool throws = GENERATE(false, true);
  const auto updater = scripted([&](Context& context) {
    if (context.progress().iteration != 25) return;
    if (throws) throw Error{"broken"};
    context.report(Finding{.rule = "mine", .tensor = "w", .iteration = 24});
  });
  updater->tensors = {{"w", floats({1, 3})}};
  Trainer trainer{updater, iterations(29)};
  trainer.extend(ParameterStatistics{}, {.record = every(iterations(10))});
  trainer.extend(FlightRecorder{folder.path(), {.steps = 4}});
  const Recorder& recorder = trainer.extend(Recorder{});
  if (throws) {
    CHECK_THROWS_WITH(trainer.run(), "broken");
  } else {
    trainer.run();
  }
  CHECK(recorder.iterations("parameters/data/mean") == Iterations{10, 20});
  const ReportReader flight{folder / "flight_iter_25.h5"};
  CHECK(flight.read("parameters/data/mean") == Numbers(4, 2));
  CHECK(flight.find("parameters/data/mean")->iterations.back() == (throws ? 24 : 25));
  CHECK(flight.findings().size() == (throws ? 0 : 1));
}

TEST_CASE("a healthy step with every check on neither waits nor allocates", "[cuda]") {
  Trainer trainer{nn::classifier(small_model(), {nn::Adam{}, {nn::NonFiniteGuard{}}}, small_data(8).batches(4)),
                  iterations(12)};
  trainer.extend(ParameterStatistics{{.update = true}});
  trainer.extend(ActivationStatistics{});
  trainer.extend(HealthCheck{});
  WarmSteps warm{8, 12};
  trainer.extend([&](Context& context) { warm.after(context.progress().iteration); });
  trainer.run();
  warm.check();
}

TEST_CASE("a layer whose outputs stay at the ends of their range is saturated", "[device]") {
  const auto findings_with = [](Activation activation, const std::vector<float>& outputs) {
    const auto updater = scripted([&](Context& context) {
      const bool early = context.progress().iteration < 4;
      context.tap("gate", floats(early ? std::vector(5, 0.5F) : outputs).reshape({1, 5}), {.activation = activation});
    });
    Trainer trainer{updater, iterations(60)};
    trainer.extend(ActivationStatistics{});
    std::ostringstream out;
    const HealthCheck& health = trainer.extend(HealthCheck{{.out = &out}});
    trainer.run();
    return brief(health.findings());
  };
  CHECK(findings_with(Activation::tanh, {1, -1, 0.99F, -0.99F, 1}) == Names{"saturated-units gate 4"});
  CHECK(findings_with(Activation::sigmoid, {0, 1, 0.001F, 0.999F, 1}) == Names{"saturated-units gate 4"});
  CHECK(findings_with(Activation::tanh, {1, -1, 1, 0.001F, 0.9F}).empty());
  CHECK(findings_with(Activation::other, {1, -1, 1, -1, 1}).empty());
}
