// A run that is broken off and resumed must equal one that was not.

#include <random>
#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>

#include "nn/models.hpp"
#include "support/reports.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

struct Crash {};

/// A mix of optimizer, extensions and triggers that a seed decides.
class Recipe {
 public:
  static constexpr std::int64_t length = 24;

  explicit Recipe(unsigned seed) : random_{seed} {}

  /// Runs to the end, or to a crash or an orderly stop at `interruption`. Returns the weights.
  Numbers run(const ScratchFolder& folder, std::int64_t interruption, bool orderly) && {
    const nn::Sequential model = small_model();
    const std::vector<nn::UpdateRule> rules{nn::SGD{},     nn::MomentumSGD{},         nn::NesterovAG{}, nn::AdaGrad{},
                                            nn::RMSprop{}, nn::Adam{.amsgrad = true}, nn::AdamW{}};
    nn::Optimizer optimizer{rules[pick(7) - 1], {nn::GradientNoise{}, nn::GradientClipping{}}};
    const auto updater = nn::classifier(model, std::move(optimizer), small_data(7).batches(pick(4), {.seed = 9}),
                                        {.accumulate = pick(2)});
    Trainer trainer{updater, any_of({after(iterations(length)),
                                     early_stopping("loss", Direction::minimize, {iterations(3), 3 + pick(4)})})};

    if (chance())
      trainer.extend(ParameterStatistics{{.update = chance(), .before_update = chance()}},
                     {.trigger = trigger(), .call_before_training = chance()});
    if (chance()) trainer.extend(Evaluator{nn::evaluation(model, small_data(5).batches(3))}, {.trigger = trigger()});
    if (chance()) trainer.extend(MicroAverage{"loss", "accuracy", "ratio", period()});
    if (chance()) trainer.extend(ExponentialShift{"lr", 0.9}, {.trigger = trigger()});
    if (chance()) trainer.extend(WarmupShift{"lr", 0, pick(9)});
    if (chance()) trainer.extend(FailOnNonNumber{});
    trainer.extend(observe_lr(), {.trigger = trigger()});
    trainer.extend(Snapshot{folder.path(), {.keep = pick(2), .autoload = true}}, {.trigger = trigger()});
    trainer.extend(
        [&](Context& context) {
          if (context.progress().iteration != interruption) return;
          if (!orderly) throw Crash{};
          context.request_stop();
        },
        {.priority = 150});
    trainer.extend(Hdf5Reporter{folder / "report.h5"});
    trainer.extend(LogReport{folder / "log.jsonl", {.window = period()}});
    try {
      trainer.run();
    } catch (const Crash&) {
      return {};
    }
    return all_weights(model);
  }

 private:
  std::int64_t pick(unsigned most) { return 1 + static_cast<std::int64_t>(random_() % most); }
  bool chance() { return pick(3) > 1; }
  Interval period() { return chance() ? iterations(pick(5)) : epochs(0.4 * static_cast<double>(pick(4))); }

  Trigger trigger() {
    const std::int64_t kind = pick(6);
    if (kind == 1) return min_value("loss", period());
    if (kind == 2) return any_of({once(), manual_schedule({iterations(pick(length)), epochs(2.5)})});
    return every(period());
  }

  std::mt19937 random_;
};

std::string log_of(const ScratchFolder& folder) {
  std::string log = read_file(folder / "log.jsonl");
  for (std::size_t at = 0; (at = log.find("\"elapsed_time\":", at)) != std::string::npos;)
    log.erase(at, log.find_first_of(",}", at) - at);
  return log;
}

}  // namespace

TEST_CASE("random runs, interrupted at random, equal unbroken ones", "[device]") {
  const unsigned seed = GENERATE(range(0U, 16U));
  CAPTURE(seed);
  const ScratchFolder unbroken;
  const Numbers weights = Recipe{seed}.run(unbroken, -1, false);

  const ScratchFolder broken;
  std::mt19937 random{seed};
  for (int interruption = 0; interruption < 3; ++interruption) {
    const std::int64_t at = 1 + static_cast<std::int64_t>(random() % Recipe::length);
    Recipe{seed}.run(broken, at, random() % 3 == 0);
  }
  CHECK(Recipe{seed}.run(broken, -1, false) == weights);
  CHECK(contents_of(broken / "report.h5") == contents_of(unbroken / "report.h5"));
  CHECK(log_of(broken) == log_of(unbroken));
}

TEST_CASE("extensions may be added and removed between runs", "[device]") {
  const ScratchFolder folder;
  for (const std::int64_t end : {4, 8}) {
    const nn::Sequential model = small_model();
    Trainer trainer{nn::classifier(model, nn::SGD{1}, small_data(7).batches(2)), iterations(end)};
    if (end == 4) trainer.extend(ExponentialShift{"lr", 0.5});
    if (end == 4) trainer.extend(MicroAverage{"loss", "loss", "one", iterations(3)});
    if (end == 8) trainer.extend(ParameterStatistics{}, {.trigger = once()});
    trainer.extend(observe_lr());
    trainer.extend(Snapshot{folder.path(), {.autoload = true}});
    trainer.extend(Hdf5Reporter{folder / "report.h5"});
    trainer.run();
  }
  const ReportReader report{folder / "report.h5"};
  CHECK(report.read("main/lr") == Numbers{1, 0.5, 0.25, 0.125, 0.0625, 0.0625, 0.0625, 0.0625});
  CHECK(report.find("parameters/data/mean")->iterations.front() == 5);
  CHECK(ReportReader::absent(report.read("main/one").back()));
}
