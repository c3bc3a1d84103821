// Fits a line, saves and reloads the model, and plots tensors from wherever they are.

#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

#include "common/command_line.hpp"

using namespace spotter;

namespace {

// Points on y = 0.3x + 0.9, with x in steps of 0.02, made on the host and put on the device.
nn::Dataset points(float first_x, std::int64_t count, const Device& device) {
  std::vector<float> x;
  std::vector<float> y;
  for (std::int64_t index = 0; index < count; ++index) {
    x.push_back(first_x + 0.02F * static_cast<float>(index));
    y.push_back(0.3F * x.back() + 0.9F);
  }
  return {Tensor::from(x, {count, 1}, device), Tensor::from(y, {count, 1}, device)};
}

nn::Sequential make_model(const Device& device, std::uint64_t seed) {
  nn::Sequential model{device, {.seed = seed}};
  model.add("line", nn::Linear{1, 1});
  return model;
}

void fit(const CommonFlags& flags) {
  const Device device = Device::parse(flags.device);
  std::cout << "Training on " << device.description() << '\n';
  const nn::Dataset train = points(0, 40, device);
  const nn::Dataset test = points(0.8F, 10, device);
  nn::Sequential model = make_model(device, flags.seed);

  // Each step sees all the points.
  const auto updater = std::make_shared<nn::StandardUpdater>(
      model, nn::SGD{.lr = 0.3}, train.batches(train.size(), {.seed = flags.seed}), nn::mean_squared_error);
  Trainer trainer{updater, iterations(flags.iterations.value_or(500))};
  trainer.extend(Evaluator{nn::evaluation(model, test.batches(10), nn::mean_absolute_error)},
                 {.trigger = any_of({every(iterations(100)), at_end()})});
  trainer.extend(ParameterStatistics{});
  const std::filesystem::path out = flags.output_folder();
  trainer.extend(Hdf5Reporter{out / "report.h5", {.overwrite = flags.overwrite}});
  trainer.extend(PrintReport{{"main/loss", "validation/loss"}, {.window = iterations(100)}});
  trainer.run();

  // A file does not remember a device. It loads onto that of the model, whose own first weights it replaces.
  save_snapshot(out / "model.h5", model);
  nn::Sequential loaded = make_model(device, flags.seed + 1);
  load_snapshot(out / "model.h5", loaded);

  // to_host() is the one call that gives plain numbers, from any device.
  std::cout << "y = " << loaded.weight("line/W").data().to_host()[0] << " x + "
            << loaded.weight("line/b").data().to_host()[0] << '\n';

  // Plots take tensors as they are. There is nothing to detach or to move first.
  save_plot(out / "predictions.svg",
            {{"training data", train.x(), train.t().value()},
             {"test data", test.x(), test.t().value()},
             {.name = "predictions", .x = test.x(), .y = loaded.predict(test.x()), .line = true}},
            {.title = "y = 0.3x + 0.9"});
  std::cout << "The report, the model and predictions.svg are in " << out.string() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  CommonFlags flags;
  return CommandLine{"Fits y = 0.3x + 0.9 with SGD.", flags}.run(argc, argv, [&] { fit(flags); });
}
