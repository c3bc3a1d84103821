// Each rank also trains alone, and compares.

#include <spotter/distributed.hpp>
#include <spotter/extensions.hpp>

#include "nn/models.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

int rank() { return distributed::world()->rank(); }
int last_rank() { return distributed::world()->size() - 1; }

/// What extensions see on this rank.
class Witness final : public Extension {
 public:
  explicit Witness(Recorder& recorder) : recorder_{&recorder} {}
  void run(Context& context) override {
    recorder_->write({context.progress(), context.previous(), context.observation()});
  }

 private:
  Recorder* recorder_;
};

struct Outcome {
  Numbers weights;
  Recorder seen;
};

/// A batch of 7 from 23 examples, and an evaluation of 10 in batches of 3: nothing divides evenly.
Outcome train(bool together, SavedState* state = nullptr) {
  const nn::Sequential model = small_model();
  // The first step starts from the weights of rank 0, whatever the others had.
  if (together && rank() > 0) model.weight("l2/b").data().copy_from(floats({5, 6, 7}));
  const auto updater =
      nn::classifier(model, {nn::MomentumSGD{.lr = 0.1}, {nn::GradientClipping{0.5}}}, small_data(23).batches(7));
  Trainer trainer{updater, epochs(2)};
  if (together) trainer.distribute(distributed::world());
  Outcome outcome;
  trainer.extend(Evaluator{nn::evaluation(model, small_data(10).batches(3))});
  trainer.extend(ParameterStatistics{{.update = true}}, {.trigger = every(iterations(3))});
  trainer.extend(ReplicaCheck{}, {.trigger = every(iterations(1))});
  trainer.extend(Witness{outcome.seen});
  if (state != nullptr) trainer.extend(Checkpoint{*state, 3}, {.first_rank_only = true});
  trainer.run();
  outcome.weights = all_weights(*updater);
  return outcome;
}

}  // namespace

TEST_CASE("a job follows a lone process from its first step, and counts each example once") {
  const Outcome alone = train(false);
  const Outcome together = train(true);
  check_close(together.weights, alone.weights, 1e-5);
  for (const char* key : {"main/loss", "main/accuracy", "validation/loss", "validation/accuracy", "parameters/grad/l2",
                          "parameters/update/percentiles", "parameters/data/nonzeros"}) {
    CAPTURE(key);
    CHECK(!alone.seen.values(key).empty());
    CHECK(together.seen.iterations(key) == alone.seen.iterations(key));
    check_close(together.seen.values(key), alone.seen.values(key), 1e-5);
  }
}

TEST_CASE("a resume from rank 0 is exact, and works with another number of ranks") {
  SavedState of_job;
  const Numbers unbroken = train(true, &of_job).weights;
  CHECK(of_job.empty() == (rank() > 0));
  const Outcome resumed = train(true, &of_job);
  CHECK(resumed.seen.rows.at(0).progress.iteration == 4);
  CHECK(resumed.weights == unbroken);
  check_close(train(false, &of_job).weights, unbroken, 1e-5);

  SavedState of_one;
  train(false, &of_one);
  check_close(train(true, &of_one).weights, unbroken, 1e-5);
}

TEST_CASE("gradients and metrics are weighted by examples, and a rank may have none") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const auto own = static_cast<double>(last_rank() == 0 ? 1 : rank());
  const Tensor gradient = dtype == DType::float32 ? floats({own > 0 ? static_cast<float>(own) : NAN})
                                                  : Tensor::from<double>({own}, {1}, device());
  const Tensor piece = floats({static_cast<float>(rank())});
  ExtensionManager manager{{{"w", Tensor::zeros({1}, dtype, device()), gradient}, {"s", piece, piece, true, true}}};
  manager.distribute(distributed::world());
  Recorder seen;
  manager.extend(ParameterStatistics{});
  manager.extend(Witness{seen});
  manager.step([&](Context& context) {
    context.count_examples(static_cast<std::int64_t>(own));
    context.report("loss", own);
    if (own > 0) context.report("boxed", floats({static_cast<float>(own)}));
    context.report("tokens", own, {.summed = true});
    CHECK(context.before_update());
  });
  // The mean of 1 to n, each weighted by itself.
  const double n = std::max(last_rank(), 1);
  check_close(gradient.to_host(), {(2 * n + 1) / 3}, 1e-6);
  check_close(seen.values("main/loss"), {(2 * n + 1) / 3}, 1e-12);
  check_close(seen.values("main/boxed"), {(2 * n + 1) / 3}, 1e-12);
  CHECK(seen.rows.at(0).observation.find("main/boxed")->value.shape() == Shape{1});
  CHECK(seen.values("main/tokens") == Numbers{n * (n + 1) / 2});
  CHECK(static_cast<double>(manager.progress().examples) == n * (n + 1) / 2);
  CHECK(piece.to_host() == Numbers{1.0 * rank()});
  CHECK(seen.values("parameters/data/max") == Numbers{0, 1.0 * last_rank()});
  CHECK(seen.values("parameters/data/mean") == Numbers{0, last_rank() / 2.0});
}

TEST_CASE("one rank's wish to skip or to stop, and the time, hold for all") {
  struct Moody final : Extension {
    void before_update(Context& context) override {
      if (rank() == last_rank() && context.progress().iteration == 2) context.skip_update();
    }
    void run(Context& context) override {
      if (rank() == last_rank() && context.progress().iteration == 3) context.request_stop();
    }
  };
  std::vector<bool> updated;
  Trainer trainer{scripted([&](Context& context) { updated.push_back(context.before_update()); }), iterations(9)};
  trainer.distribute(distributed::world());
  trainer.extend(Moody{});
  trainer.run();
  CHECK(updated == std::vector{true, false, true});
  CHECK(trainer.stop_requested());
  const Numbers time{trainer.progress().elapsed_time};
  distributed::world()->broadcast(TensorView{time});
  CHECK(time[0] == trainer.progress().elapsed_time);
}

TEST_CASE("taps meet a trigger that counts epochs, and a finding stays on its rank") {
  struct Listener final : Extension {
    void run(Context& context) override {
      if (rank() == 0) context.report(Finding{.rule = "mine", .tensor = "w"});
    }
    void on_finding(Context& context, const Finding& /*finding*/) override {
      CHECK(context.statistics(Attribute::data)[Statistic::max].to_host() == Numbers{3});
    }
  };
  ExtensionManager manager{{{"w", floats({3})}}, {.epoch_size = 24}};
  manager.distribute(distributed::world());
  Recorder seen;
  manager.extend(ActivationStatistics{}, {.trigger = every(epochs(1))});
  manager.extend(Listener{});
  manager.extend(Witness{seen});
  for (int step = 0; step < 4; ++step) {
    manager.step([](Context& context) {
      context.count_examples(12 / distributed::world()->size());
      context.tap("layer", floats({1}));
    });
  }
  CHECK(seen.iterations("activations/output/mean") == (rank() == 0 ? Iterations{2, 4} : Iterations{}));
}
