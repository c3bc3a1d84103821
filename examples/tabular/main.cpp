// A classifier for any table in an HDF5 file: standardised features, early stopping, the best model, and inference.

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>
#include <sstream>

#include "common/command_line.hpp"

using namespace spotter;

namespace {

struct Flags : CommonFlags {
  std::string data;
  double epochs = 500;
  std::int64_t batch_size = 32;
  std::int64_t patience = 10;
};

// Runs the model over the examples, and prints how it did.
void test_model(const nn::Sequential& model, const nn::Dataset& examples, const std::vector<std::int64_t>& labels) {
  // The outputs are on the host, by layer. The time is the device's own, after a warm-up.
  const nn::Inference inference = nn::infer(model, examples.batches(256));
  const std::vector<double> scores = inference.outputs.at("scores").to_host();
  const std::vector<double> truth = examples.t().value().to_host();

  double right = 0;
  std::cout << "First predictions:";
  for (std::size_t example = 0; example < truth.size(); ++example) {
    const auto own = std::span{scores}.subspan(example * labels.size(), labels.size());
    const auto best = std::ranges::max_element(own) - own.begin();
    right += static_cast<double>(best) == truth[example] ? 1 : 0;
    if (example < 10) std::cout << ' ' << labels[best];
  }
  std::cout << "\nHeld-out accuracy of the best model: " << right / static_cast<double>(truth.size())
            << "\ninference_time: " << inference.inference_time << " s for " << truth.size() << " examples\n";
}

void train(const Flags& flags) {
  if (flags.data.empty())
    throw ArgumentError{"Give --data FILE, with the datasets x and t. examples/tabular/wine.py writes one."};
  const Device device = Device::parse(flags.device);
  std::cout << "Training on " << device.description() << '\n';

  // Features such as timestamps need more digits than float32 has, so they are moved close to 0 as they are read.
  std::vector<double> offsets;
  const nn::Dataset table = nn::read_hdf5(flags.data, {.offsets = &offsets});
  for (std::size_t column = 0; column < offsets.size(); ++column) {
    if (offsets[column] == 0) continue;
    std::ostringstream exact;
    exact << std::setprecision(17) << offsets[column];
    std::cout << "The model takes column " << column << " less " << exact.str() << '\n';
  }

  // Labels may be any whole numbers. The model knows them as 0, 1, 2 and so on.
  const nn::NumberedClasses classes = nn::number_classes(table);
  const std::vector<std::int64_t>& labels = classes.labels;
  const auto [train, held_out] = classes.data.to(device).split(0.25, flags.seed);

  // The means and deviations come from the training part alone, and are saved with the model.
  nn::Sequential model{device, {.seed = flags.seed}};
  model.add("standardize", nn::Standardize{train.x()});
  model.add("l1", nn::Linear{train.x().size() / train.size(), 96});
  model.add("relu1", nn::ReLU{});
  model.add("scores", nn::Linear{96, std::ssize(labels)});

  const Interval limit = flags.iterations ? iterations(*flags.iterations) : epochs(flags.epochs);
  const Trigger stalled = early_stopping("validation/loss", Direction::minimize,
                                         {.check = each_report(), .patience = flags.patience, .min_delta = 1e-3});
  Trainer trainer{nn::classifier(model, nn::Adam{.lr = 3e-3}, train.batches(flags.batch_size, {.seed = flags.seed})),
                  any_of({after(limit), stalled})};
  trainer.extend(Evaluator{nn::evaluation(model, held_out.batches(256))},
                 {.trigger = any_of({every(epochs(1)), at_end()})});
  trainer.extend(ParameterStatistics{{.update = true}});
  trainer.extend(ActivationStatistics{});
  trainer.extend(HealthCheck{});

  // This saves the model whenever its loss is the lowest so far, so the newest file is the best.
  const std::filesystem::path out = flags.output_folder();
  trainer.extend(Snapshot{out, model, {.prefix = "best", .keep = 1, .overwrite = flags.overwrite}},
                 {.trigger = min_value("validation/loss", each_report())});
  trainer.extend(Hdf5Reporter{out / "report.h5", {.overwrite = flags.overwrite}});
  trainer.extend(PrintReport{{"main/loss", "validation/loss", "validation/accuracy"}, {.window = epochs(10)}});
  trainer.run();

  if (const auto best = best_snapshot(out)) {
    load_snapshot(*best, model);
  } else {  // The run ended within its first epoch.
    save_snapshot(out / ("best_iter_" + std::to_string(trainer.progress().iteration) + ".h5"), model);
  }
  test_model(model, held_out, labels);
  std::cout << "The report and the best model are in " << out.string() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  return CommandLine{"Trains a classifier on the datasets x and t of an HDF5 file.", flags}
      .add("--data", flags.data, "The HDF5 file")
      .add("--epochs", flags.epochs, "The most passes over the training data, unless --iterations is given")
      .add("--batch-size", flags.batch_size, "Examples in a step")
      .add("--patience", flags.patience, "Epochs without a better held-out loss that end the run")
      .run(argc, argv, [&] { train(flags); });
}
