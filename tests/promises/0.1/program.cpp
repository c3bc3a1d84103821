// program FOLDER ITERATIONS: a program written against release 0.1. It uses the API broadly, and trains in FOLDER,
// resuming from what is there. run/ is what it left after 6 iterations. Never edit either.

#include <cmath>
#include <iostream>
#include <spotter/distributed.hpp>
#include <spotter/extensions.hpp>
#include <spotter/interop.hpp>
#include <spotter/interop/dlpack.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/runtime.hpp>
#include <spotter/statistics.hpp>
#include <spotter/training.hpp>
#include <sstream>

using namespace spotter;
namespace fs = std::filesystem;
using Numbers = std::vector<double>;

namespace {

void expect(bool kept, unsigned line = __builtin_LINE()) {
  if (!kept) throw std::logic_error{std::string{"broken at line "}.append(std::to_string(line))};
}

class Counter final : public Extension {
 public:
  [[nodiscard]] ExtensionOptions defaults() const override {
    return {.name = "counter", .priority = priority::writer, .takes_taps = true};
  }
  void prepare(Context& context) override { expect(context.communicator().size() == 1); }
  void initialize(Context& context) override { expect(calls_ == context.progress().iteration); }
  void on_taps(Context& /*context*/, std::span<const Tap> taps) override { expect(taps[0].name == "input"); }
  void before_update(Context& context) override { expect(context.due()); }
  void run(Context& context) override {
    expect(context.hyperparameters().contains("lr") && context.outline().size() == 7 && context.length());
    spread_.add(context.observation().find("main/loss")->value);
    context.report("calls", static_cast<double>(++calls_));
    context.report("spread", spread_.std(), {.weight = 2});
    context.report("absmax", context.statistics(Attribute::grad, {Statistic::absmax})[Statistic::absmax]);
    if (calls_ == 2)
      context.report(Finding{.rule = "mine", .tensor = "l1/W", .iteration = 1, .evidence = "Seen.", .advice = "Wait."});
    if (calls_ % 3 == 0) context.report("picture", image_grid(context.parameters()[0].data.reshape({1, 4, 3})));
  }
  void on_finding(Context& /*context*/, const Finding& finding) override { expect(!to_string(finding).empty()); }
  void before_save(Context& /*context*/) override {}
  void on_stop(Context& context) override { expect(!context.stop_requested()); }
  void on_error(Context& /*context*/, std::exception_ptr /*error*/) override {}
  void finalize(Context& /*context*/) override {}
  void serialize(const Serializer& fields) override {
    fields("calls", calls_);
    spread_.serialize(fields.child("spread"));
  }

 private:
  std::int64_t calls_ = 0;
  Summary spread_;
};

struct LastRow final : Reporter {
  [[nodiscard]] std::string name() const override { return "last"; }
  void check(const RunDescription& run) const override { expect(run.resuming || run.start.iteration == 0); }
  void open(const RunDescription& run) override { last = run.start.iteration; }
  void write(const Row& row) override { expect(row.progress.iteration == ++last); }
  void on_finding(const Finding& /*finding*/) override {}
  void poll() override {}
  void commit() override {}
  void close() override {}
  void serialize(const Serializer& /*fields*/) override {}

  std::int64_t last = 0;
};

struct Odd final : TriggerRule {
  bool fires(const Context& context) override { return context.progress().iteration % 2 == 1; }
};

struct Identity final : nn::Layer {
  [[nodiscard]] std::string type() const override { return "Identity"; }
  TensorView forward(const nn::ForwardPass& pass) override { return pass.input; }
  TensorView backward(const nn::BackwardPass& pass) override { return pass.gradient; }
};

void use_tensors_and_statistics() {
  expect(Device::parse("cpu") == Device::cpu() && !Device::automatic().description().empty() && !version().empty());
  const Stream stream = Stream::create(Device::cpu());
  const Stopwatch watch{stream};
  const Tensor values = Tensor::from<float>({0, 1, 2, 3, 4, NAN}, {2, 3}, stream);
  const TensorView column{values.data(), DType::float32, {2}, stream, {.strides = Shape{3}}};
  expect(column.clone().to(Device{}).to_host() == Numbers{0, 3} && from_dlpack(to_dlpack(column)).size() == 2);
  expect(difference(values.rows(0, 1), Tensor::zeros({1, 3})).to_host<int>() == std::vector{0, 1, 2});

  StatisticsEngine engine{{.threads = 1}};
  const StatisticsOptions options{.percentiles = {30}, .interpolation = Interpolation::higher, .divisor = 2};
  const TensorStatistics found = engine.compute({values}, options).to_host()[0];
  expect(found.nans == 1 && found.nonzeros == 4 && found.mean == 1 && found.percentiles == Numbers{1});
  expect(engine.compute(*distributed::world(), {{.values = values, .sharded = true}})[Statistic::max].item() == 4);
  StatisticsPlan plan{{values}, {.statistics = {Statistic::histogram, Statistic::exponents}, .bins = 2}};
  plan.run();
  expect(plan.results()[Statistic::histogram].to_host() == Numbers{2, 3});
  expect(precision_risk(plan.results()[Statistic::exponents].to_host(), DType::float16).underflow == 0);

  const Value twice = Value::derive({Value{column}.element(1)}, {}, DType::float64,
                                    [](auto sources, auto result) { result[0] = 2 * sources[0][0]; });
  expect(twice.item() == 6 && watch.seconds().item() >= 0);
  try {
    static_cast<void>(values.reshape({7}));
    expect(false);
  } catch (const ArgumentError& error) {
    expect(*error.what() != 0);
  }
}

void use_a_loop_of_ones_own() {
  const Tensor flat = Tensor::zeros({6});
  ExtensionManager manager{slice_parameters(flat, flat, {{"W", {2, 2}}, {"b", {2}}}),
                           {.epoch_size = 4, .length = epochs(2)}};
  manager.extend(SkipNonFinite{});
  manager.extend(ReplicaCheck{});
  manager.extend(StopOnSignal{});
  int calls = 0;
  const auto always = [](const Context&) { return true; };
  for (const Trigger& trigger :
       {every(epochs(0.5)), every(std::chrono::hours{1}), after(iterations(4)), manual_schedule({iterations(2)}),
        once(), at_end(), when(always), min_value("loss"), max_value("loss"), best_value("loss", std::less<double>{}),
        early_stopping("loss", Direction::maximize, {.check = epochs(1), .patience = 5, .min_delta = 0.1})}) {
    manager.extend([&](Context&) { ++calls; }, {.trigger = trigger});
  }
  while (manager.running()) {
    manager.step([&](Context& context) {
      context.count_examples(2);
      context.tap("relu", flat, {.activation = Activation::relu, .unit_dimension = 0});
      context.report("loss", context.progress().epoch());
      context.report("tokens", 7.0, {.summed = true});
      context.save_state([](const SavedState& state) { expect(state.size() == 1); },
                         [&](const Serializer& fields) { fields("flat", flat); });
      expect(context.before_update());
    });
  }
  manager.finish();
  expect(manager.progress().iteration == 4 && calls == 16);
}

void use_optimizers_and_losses() {
  nn::Sequential model;
  model.add("l", nn::Linear{2, 1, {.bias = false}});
  model.add("leaky", nn::LeakyReLU{0.1});
  model.add("sigmoid", nn::Sigmoid{});
  const Tensor x = nn::Random{1}.uniform({3, 2});
  for (const nn::UpdateRule& rule : std::vector<nn::UpdateRule>{nn::SGD{.lr = 0.1}, nn::MomentumSGD{}, nn::NesterovAG{},
                                                                nn::AdaGrad{}, nn::RMSprop{}, nn::AdamW{}}) {
    nn::Optimizer optimizer{rule,
                            {nn::Lasso{1e-3}, nn::GradientHardClipping{}, nn::GradientNoise{}, nn::GradientLARS{}}};
    const Numbers before = model.weight("l/W").data().to_host();
    model.clear_grads();
    for (const auto loss : {nn::mean_squared_error, nn::mean_absolute_error, nn::sigmoid_cross_entropy})
      model.backward(loss(model.forward(x), Tensor::zeros({3, 1})).gradient);
    optimizer.update(model.weights());
    expect(model.weight("l/W").data().to_host() != before);
  }
}

void train(const fs::path& out, std::int64_t length) {
  nn::Sequential model{Device::cpu(), {.seed = 1}};
  model.add("l1", nn::Linear{3, 4});
  model.add("relu", nn::ReLU{});
  model.add("dropout", nn::Dropout{0.25});
  model.add("l2", nn::Linear{4, 4});
  model.add("tanh", nn::Tanh{});
  model.add("same", Identity{});
  model.add("l3", nn::Linear{4, 2});
  model.weight("l2/b").freeze();
  const nn::Dataset data{nn::Random{2}.normal({6, 3}), Tensor::from<int>({0, 1, 1, 0, 1, 0}, {6})};
  nn::Optimizer optimizer{nn::Adam{.lr = 0.01}, {nn::NonFiniteGuard{}, nn::WeightDecay{1e-3}, nn::GradientClipping{1}}};
  Trainer trainer{nn::classifier(model, std::move(optimizer), data.batches(2, {.seed = 3})), iterations(length)};
  trainer.distribute(distributed::world());

  std::ostringstream console;
  const CustomStatistic first{"first", [](std::span<const double> values) { return values[0]; }};
  trainer.extend(ParameterStatistics{{.update = true, .percentiles = {1, 50}, .custom = {first}, .exclude = {"l3/b"}}},
                 {.trigger = Odd{}});
  trainer.extend(
      ActivationStatistics{
          {.grad = false, .statistics = {Statistic::histogram}, .bins = 3, .low_precision = {DType::float16}}},
      {.record = every(iterations(2))});
  trainer.extend(Evaluator{nn::evaluation(model, data.batches(4))});
  trainer.extend(Counter{});
  trainer.extend(observe_lr());
  trainer.extend(ObserveValue{"epochs", [](const Context& context) { return context.progress().epoch(); }});
  trainer.extend(MicroAverage{"accuracy", "loss", "ratio", iterations(4)});
  trainer.extend(LinearShift{"eps", {1e-8, 1e-7}, {0, 20}});
  trainer.extend(StepShift{"beta2", 0.999, 2});
  trainer.extend(MultistepShift{"beta2", 0.999, {3, 8}});
  trainer.extend(PolynomialShift{"beta1", 1, 100});
  trainer.extend(InverseShift{"beta1", 0.01, 1});
  trainer.extend(CosineDecay{"lr", 20});
  trainer.extend(ExponentialShift{"lr", 0.9, {.init = 0.01, .target = 1e-4}});
  trainer.extend(WarmupShift{"lr", 0.001, 2});
  trainer.extend(FailOnNonNumber{});
  trainer.extend(HealthCheck{{.action = OnFinding::warn,
                              .diagnosis = {.thresholds = {.patience = 20}, .ignore = {"overfitting"}},
                              .out = &std::cerr}});
  trainer.extend(FlightRecorder{out / "other", {.steps = 2}});
  trainer.extend(DumpGraph{out / "other" / "model.dot"});
  trainer.extend(Snapshot{out, {.keep = 1, .autoload = true}}, {.trigger = every(iterations(6))});
  trainer.extend(Hdf5Reporter{out / "report.h5", {.commit_interval = 5, .attributes = {{"note", "é"}}}});
  trainer.extend(LogReport{out / "other" / "log.jsonl", {.window = iterations(4)}});
  trainer.extend(PrintReport{{"main/loss", "validation/accuracy"}, {.out = &console}});
  trainer.extend(ProgressBar{{.out = &console}});
  trainer.extend(PlotReport{out / "other" / "loss.svg", {"main/loss"}, {.log_scale = true}});
  trainer.extend(StatisticsPlot{out / "other" / "statistics.svg"});
  trainer.extend(TensorBoardReporter{out / "other" / "events", {.keys = {"main/*"}}});
  trainer.extend(ImageReport{out / "other"});
  const LastRow& rows = trainer.extend(LastRow{});
  trainer.start();
  std::cout << "from " << trainer.progress().iteration << '\n';
  trainer.run();
  expect(rows.last == length);

  load_snapshot(newest_snapshot(out).value(), model, "model/networks/main");
  save_snapshot(out / "other" / "model.h5", model);
  expect(read_snapshot(out / "other" / "model.h5").contains("weights/l1/W"));
  const nn::Inference inference = nn::infer(model, data.batches(4), {.outputs = {"l3"}});
  save_plot(out / "other" / "scores.svg",
            {{.name = "l3", .x = inference.outputs.at("l3"), .y = inference.outputs.at("l3")}}, {.title = "scores"});
  const ReportReader report{out / "report.h5"};
  expect(report.read("counter/calls").back() == static_cast<double>(length) && report.findings().at(0).rule == "mine");
  expect(report.find("parameters/data/percentiles")->axes[1]->coordinates == Numbers{1, 50});
  expect(std::get<std::string>(report.attributes().at("note")) == "é" && !report.columns().empty());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    use_tensors_and_statistics();
    use_a_loop_of_ones_own();
    use_optimizers_and_losses();
    train(argv[1], std::stoll(argv[2]));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
