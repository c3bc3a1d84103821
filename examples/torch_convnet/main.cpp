// A LibTorch network in a training loop of its own. Spotter reads its tensors where they are.

#include <torch/cuda.h>
#include <torch/utils.h>

#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/libtorch.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

#include "common/command_line.hpp"
#include "convnet.hpp"

using namespace spotter;

namespace {

struct Flags : CommonFlags {
  double epochs = 3;
  std::int64_t batch_size = 128;
  std::int64_t stats_every = 1;
  std::string data = fashion_mnist_folder;
  std::int64_t limit = INT64_MAX;
};

struct Scores {
  torch::Tensor loss, accuracy;
};

Scores score(ConvNet& net, const nn::Batch& batch) {
  const torch::Tensor labels = libtorch::tensor(batch.t).to(torch::kLong);
  const torch::Tensor logits = net.forward(libtorch::tensor(batch.x));
  return {torch::cross_entropy_loss(logits, labels), logits.argmax(1).eq(labels).to(torch::kFloat).mean()};
}

void train(const Flags& flags) {
  const Device device =
      flags.device == "auto" && !torch::cuda::is_available() ? Device::cpu() : Device::parse(flags.device);
  if (!device.is_cpu() && !torch::cuda::is_available()) throw DeviceError{"This LibTorch cannot use CUDA."};
  std::cout << "Training on " << device.description() << '\n';

  // Any source of batches would do. This one can save its position.
  const nn::Dataset train = nn::read_mnist(flags.data, "train").first(flags.limit).to(device);
  const nn::Dataset test = nn::read_mnist(flags.data, "t10k").first(flags.limit).to(device);
  nn::Iterator batches = train.batches(flags.batch_size, {.seed = flags.seed});
  const std::int64_t steps = flags.iterations.value_or(
      std::ceil(flags.epochs * static_cast<double>(train.size()) / static_cast<double>(flags.batch_size)));

  torch::manual_seed(flags.seed);
  ConvNet net;
  net.to(torch::Device{device.name()});
  torch::optim::Adam optimizer{net.parameters(), 1e-3};

  // The manager gets the module, and the optimizer so that schedules and snapshots reach it.
  const auto position = [&](const Serializer& fields) { batches.serialize(fields); };
  ExtensionManager manager{libtorch::parameters(net, optimizer, {.serialize = position}),
                           {.epoch_size = train.size(), .length = iterations(steps)}};
  if (flags.stats_every > 0)
    manager.extend(ParameterStatistics{{.before_update = true}}, {.trigger = every(iterations(flags.stats_every))});
  manager.extend(HealthCheck{});
  manager.extend(CosineDecay{"lr", std::max<std::int64_t>(steps, 1), {.target = 1e-4}});
  manager.extend(observe_lr());

  // The pass runs in eval mode and without gradients.
  const auto test_pass = [&](const BatchSink& sink) {
    nn::Iterator pass = test.batches(250, {.shuffle = false, .repeat = false});
    while (const std::optional<nn::Batch> batch = pass.next()) {
      const Scores scores = score(net, *batch);
      sink(batch->size(), {{"loss", libtorch::view(scores.loss)}, {"accuracy", libtorch::view(scores.accuracy)}});
    }
  };
  manager.extend(Evaluator{libtorch::evaluation(net, test_pass)}, {.trigger = any_of({every(epochs(1)), at_end()})});

  const std::filesystem::path out = flags.output_folder();
  manager.extend(Snapshot{out, {.keep = 3, .autoload = flags.resume, .overwrite = flags.overwrite}},
                 {.trigger = flags.snapshot_every > 0 ? every(iterations(flags.snapshot_every)) : manual_schedule({})});
  manager.extend(StopOnSignal{});
  manager.extend(Hdf5Reporter{out / "report.h5", {.overwrite = flags.overwrite}});
  manager.extend(PrintReport{{"main/loss", "main/accuracy", "validation/loss", "validation/accuracy"}});
  manager.extend(ProgressBar{});

  while (manager.running()) {
    manager.step([&](Context& context) {
      const nn::Batch batch = batches.next().value();
      context.count_examples(batch.size());
      optimizer.zero_grad();
      const Scores scores = score(net, batch);
      scores.loss.backward();
      // Neither of these waits for a GPU or keeps the autograd graph alive.
      context.report("loss", libtorch::view(scores.loss));
      context.report("accuracy", libtorch::view(scores.accuracy));
      if (context.before_update()) optimizer.step();
    });
  }
  manager.finish();
  std::cout << "The report is " << (out / "report.h5").string() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  return CommandLine{"Trains a LibTorch convolutional network on Fashion-MNIST while watching every parameter.", flags}
      .add("--epochs", flags.epochs, "Passes over the training data, unless --iterations is given")
      .add("--batch-size", flags.batch_size, "Examples in a step")
      .add("--stats-every", flags.stats_every, "Steps between statistics; 0 is off", 0)
      .add("--data", flags.data, "The folder of the four IDX files")
      .add("--limit", flags.limit, "Use only the first N examples of each split")
      .add_resume()
      .run(argc, argv, [&] { train(flags); });
}
