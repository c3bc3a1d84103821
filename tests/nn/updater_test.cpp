#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>
#include <sstream>

#include "nn/models.hpp"
#include "nn/recorded.hpp"
#include "support/held_stream.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

nn::Dataset recorded_data(const nlohmann::json& recorded) {
  const std::int64_t size = std::ssize(recorded["t"]);
  return {Tensor::from(numbers<float>(recorded["x"]), {size, std::ssize(recorded["x"][0])}, device()),
          Tensor::from(numbers<std::int32_t>(recorded["t"]), {size}, device())};
}

nn::Sequential recorded_model(const nlohmann::json& recording) {
  const auto weight = [&](const std::string& name) {
    return nn::Weight{Tensor::from(numbers<float>(recording["weights"][name]),
                                   Shape{numbers<std::int64_t>(recording["shapes"][name])})};
  };
  nn::Sequential model{device()};
  model.add("l1", nn::Linear{weight("l1/W"), weight("l1/b")});
  model.add("relu", nn::ReLU{});
  model.add("l2", nn::Linear{weight("l2/W"), weight("l2/b")});
  return model;
}

/// Our samples under a key of Chainer's, such as "predictor/l1/W/grad/percentile/3", reduced over its windows.
Numbers windowed(const Recorder& recorder, std::string key, const Iterations& ends) {
  key.erase(0, key.find("/l") + 1);
  const std::size_t parameter = (key[1] == '2' ? 2 : 0) + (key[3] == 'b' ? 1 : 0);
  const bool is_percentile = key.find("percentile") != std::string::npos;
  const Numbers cells =
      recorder.values("parameters/" + (is_percentile ? key.substr(5, 5) + "percentiles" : key.substr(5)));
  Numbers reduced;
  std::size_t row = 0;
  for (const std::size_t end : ends) {
    Summary window;
    for (; row < end; ++row)
      window.add(is_percentile ? cells.at((row * 4 + parameter) * 7 + key.back() - '0')
                               : cells.at(row * 4 + parameter));
    reduced.push_back((key.ends_with("min")   ? window.min()
                       : key.ends_with("max") ? window.max()
                                              : window.mean())
                          .item());
  }
  return reduced;
}

Numbers weights_after(std::int64_t batch_size, nn::UpdaterOptions options) {
  const nn::Sequential model = small_model();
  Trainer trainer{
      nn::classifier(model, {nn::SGD{0.5}, {nn::GradientClipping{0.3}}}, small_data(12).batches(batch_size), options),
      epochs(2)};
  trainer.run();
  CHECK(trainer.progress().iteration == 4);
  return all_weights(model);
}

}  // namespace

TEST_CASE("whole runs equal Chainer's, corrected", "[golden][device]") {
  const nlohmann::json recording = golden("mlp_run.json");
  const auto check = [](const Numbers& actual, const nlohmann::json& recorded) {
    check_close(actual, numbers(recorded), 1e-5, 1e-5);
  };
  for (const auto& run : recording["runs"]) {
    CAPTURE(run["name"]);
    const ScratchFolder folder;
    const nn::Sequential model = recorded_model(recording);
    nn::Optimizer optimizer{recorded_rule(run["optimizer"]["name"], run["optimizer"]), recorded_hooks(run["hooks"])};
    Trainer trainer{
        nn::classifier(model, std::move(optimizer),
                       recorded_data(recording["train"]).batches(recording["batch_size"], {.shuffle = false})),
        epochs(recording["epochs"])};
    trainer.extend(Evaluator{
        nn::evaluation(model, recorded_data(recording["validation"]).batches(recording["validation_batch_size"]))});
    trainer.extend(ParameterStatistics{});
    trainer.extend(observe_lr());
    if (const auto& shift = run["exponential_shift"]; !shift.is_null()) {
      trainer.extend(ExponentialShift{"lr", shift["rate"]}, {.trigger = every(interval(shift["trigger"]))});
    }
    trainer.extend(LogReport{folder / "log.jsonl"});
    const Recorder& recorder = trainer.extend(Recorder{});
    trainer.run();

    for (const auto& [key, values] : run["per_iteration"]["values"].items()) check(recorder.values(key), values);
    for (const auto& [name, values] : run["final_weights"].items()) check(model.weight(name).data().to_host(), values);
    CHECK(recorder.iterations("validation/loss") == run["validation"]["iterations"].get<Iterations>());
    for (const std::string metric : {"loss", "accuracy"}) {
      check(recorder.values("validation/" + metric),
            expected(run["validation"], "values")["validation/main/" + metric]);
    }
    const auto& statistics = run["statistics"];
    for (const auto& [key, values] : statistics["values"].items()) {
      CAPTURE(key);
      check(windowed(recorder, key, statistics["iterations"]), expected(statistics, "values").value(key, values));
    }
    std::istringstream log{read_file(folder / "log.jsonl")};
    for (const auto& recorded : run["log"]) {
      nlohmann::json line;
      log >> line;
      for (const char* key : {"iteration", "main/loss", "main/accuracy"})
        check({line[key].get<double>()}, recorded[key]);
    }
  }
}

TEST_CASE("accumulated batches and a loss scale give the same steps, clipping included", "[device]") {
  const Numbers plain = weights_after(6, {});
  check_close(weights_after(2, {.accumulate = 3}), plain, 1e-6);
  CHECK(weights_after(6, {.loss_scale = 128}) == plain);
}

TEST_CASE("several optimizers and iterators go by name", "[device]") {
  class Pair final : public nn::StandardUpdater {
   public:
    Pair() {
      add("main", small_model(), nn::SGD{0.1});
      add("other", small_model(), nn::SGD{0.1});
      add("main", small_data(6).batches(3));
      add("other", small_data(6, Device::cpu()).batches(3));
    }

   protected:
    Metrics compute_gradients(Context& context) override {
      for (const char* name : {"main", "other"}) {
        const nn::Batch batch = next_batch(context, name);
        model(name).backward(scaled_gradient(nn::softmax_cross_entropy(model(name).forward(batch.x), batch.t)));
      }
      return {};
    }
  };
  const auto updater = std::make_shared<Pair>();
  Trainer trainer{updater, epochs(2)};
  const double rate = GENERATE(1, 0);
  trainer.extend(ExponentialShift{"other/lr", rate});
  trainer.run();
  CHECK(trainer.progress().iteration == 4);
  CHECK(updater->parameters().back().name == "other/l2/b");
  CHECK((all_weights(updater->model()) == all_weights(updater->model("other"))) == (rate == 1));
}

TEST_CASE("evaluation weights a short last batch, and refuses an iterator that repeats", "[device]") {
  const nn::Sequential identity{device()};
  const nn::Dataset data{Tensor::from<float>({1, 0, 1, 0, 1, 0, 1, 0, 1, 0}, {5, 2}),
                         Tensor::from<std::uint8_t>({0, 0, 0, 0, 1}, {5})};
  CHECK(Evaluator{nn::evaluation(identity, data.batches(3))}.evaluate().at("accuracy").item() == 0.8);
  CHECK_THROWS_WITH(nn::evaluation(identity, data.batches(3, {.repeat = true})), says("repeats"));
}

TEST_CASE("a warm step allocates nothing, and the training thread does not wait", "[cuda]") {
  const ScratchFolder folder;
  const nn::Sequential model = small_model(device(), 5000);
  Trainer trainer{nn::classifier(model, {nn::Adam{}, {nn::GradientClipping{}}}, small_data(8).batches(4)),
                  iterations(14)};
  trainer.extend(ParameterStatistics{{.update = true}});
  trainer.extend(Evaluator{nn::evaluation(model, small_data(5).batches(3))});
  trainer.extend(FailOnNonNumber{});
  trainer.extend(Hdf5Reporter{folder / "report.h5"});
  WarmSteps warm{4, 14};
  trainer.extend([&](Context& context) { warm.after(context.progress().iteration); });
  trainer.run();
  warm.check();
}

TEST_CASE("a loop of one's own over a Sequential shows its gradients", "[device]") {
  nn::Sequential model = small_model();
  ExtensionManager manager{model};
  manager.step([&](Context& context) {
    const nn::Batch batch = small_data(4).batches(4).next().value();
    model.backward(nn::softmax_cross_entropy(model.forward(batch.x), batch.t).gradient);
    CHECK(context.statistics(Attribute::grad).size() == model.weights().size());
  });
}
