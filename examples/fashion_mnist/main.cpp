// Trains a small network on Fashion-MNIST, and records exact statistics of every weight and gradient as it learns.
// Nothing below depends on whether that happens on a GPU or on the CPU, in one process or under mpirun.

#include <iostream>
#include <spotter/distributed.hpp>
#include <spotter/extensions.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

#include "common/command_line.hpp"

using namespace spotter;

namespace {

struct Flags : CommonFlags {
  double epochs = 10;
  std::int64_t batch_size = 128;
  std::int64_t stats_every = 10;
  std::string data = fashion_mnist_folder;
  std::int64_t limit = INT64_MAX;
  double commit_interval = 5;
};

// An extension is a class with a run() method. This one reports each parameter's largest gradient, as the table
// "largest_gradient/absmax". On a GPU it only queues work: the numbers reach the report when they are ready.
class LargestGradient final : public Extension {
 public:
  void run(Context& context) override {
    const Statistics gradients = context.statistics(Attribute::grad, {Statistic::absmax});
    context.report("absmax", gradients[Statistic::absmax]);
  }
};

nn::Sequential make_model(const Device& device, std::uint64_t seed) {
  nn::Sequential model{device, {.seed = seed}};
  model.add("l1", nn::Linear{784, 256});
  model.add("relu1", nn::ReLU{});
  model.add("l2", nn::Linear{256, 128});
  model.add("relu2", nn::ReLU{});
  model.add("l3", nn::Linear{128, 100});
  model.add("relu3", nn::ReLU{});
  model.add("l4", nn::Linear{100, 10});
  return model;
}

void train(const Flags& flags) {
  // Under mpirun, each process is one rank of a job, and the first speaks for all. Otherwise the job has one rank.
  const std::shared_ptr<Communicator> ranks = distributed::world();
  std::ostream console{ranks->rank() == 0 ? std::cout.rdbuf() : nullptr};

  // "auto" takes the GPU if one is usable. If none is, the description says why.
  const Device device = distributed::local_device(*ranks, flags.device);
  console << "Training on " << device.description()
          << (ranks->size() > 1 ? ", as one of " + std::to_string(ranks->size()) + " ranks\n" : "\n");

  // The images stay on the device as bytes, and each batch is made there.
  const nn::Dataset train = nn::read_mnist(flags.data, "train").first(flags.limit).to(device);
  const nn::Dataset test = nn::read_mnist(flags.data, "t10k").first(flags.limit).to(device);
  const nn::Sequential model = make_model(device, flags.seed);

  // The updater takes one step at a time, and reports "main/loss" and "main/accuracy".
  const auto updater = nn::classifier(model, nn::Adam{}, train.batches(flags.batch_size, {.seed = flags.seed}));
  Trainer trainer{updater, flags.iterations ? iterations(*flags.iterations) : epochs(flags.epochs)};
  trainer.distribute(ranks);

  // Extensions work beside training. A trigger says when.
  const Trigger each_epoch = any_of({every(epochs(1)), at_end()});
  trainer.extend(Evaluator{nn::evaluation(model, test.batches(512))}, {.trigger = each_epoch});
  trainer.extend(LargestGradient{}, {.trigger = each_epoch, .name = "largest_gradient"});
  trainer.extend(observe_lr());
  if (flags.stats_every > 0) trainer.extend(ParameterStatistics{}, {.trigger = every(iterations(flags.stats_every))});
  trainer.extend(HealthCheck{});
  trainer.extend(ReplicaCheck{});

  // A snapshot holds all that a resumed run needs to equal an unbroken one. There is also one when the run stops,
  // and with StopOnSignal that includes Ctrl-C.
  const std::filesystem::path out = ranks->rank() == 0 ? flags.output_folder() : "";
  trainer.extend(Snapshot{out, {.keep = 3, .autoload = flags.resume, .overwrite = flags.overwrite}},
                 {.trigger = flags.snapshot_every > 0 ? every(iterations(flags.snapshot_every)) : manual_schedule({})});
  trainer.extend(StopOnSignal{});

  // Reporters get every row, on a thread of their own.
  const std::filesystem::path report = out / "report.h5";
  trainer.extend(
      Hdf5Reporter{report,
                   {.overwrite = flags.overwrite,
                    .commit_interval = flags.commit_interval,
                    .attributes = {{"batch_size", flags.batch_size}, {"seed", std::to_string(flags.seed)}}}});
  trainer.extend(PrintReport{{"main/loss", "main/accuracy", "validation/loss", "validation/accuracy"}});
  trainer.extend(ProgressBar{});

  trainer.start();
  if (trainer.progress().iteration > 0) console << "resumed at iteration " << trainer.progress().iteration << std::endl;
  trainer.run();

  if (trainer.stop_requested()) {
    console << "Stopped at iteration " << trainer.progress().iteration
            << ". To go on, repeat the command with --resume --out " << out << '\n';
  }
  console << "The report is " << report.string() << ". To look at it:\n"
          << "  " << spotter_tool().string() << " show " << report << '\n'
          << "  " << spotter_tool().string() << " html " << report << " -o report.html\n"
          << "Or, where Python has xarray, h5netcdf and h5py:\n"
          << "  python3 -c 'import xarray; print(xarray.open_datatree(" << report << "))'\n";
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  return CommandLine{"Trains a small network on Fashion-MNIST while watching every parameter.", flags}
      .add("--epochs", flags.epochs, "Passes over the training data, unless --iterations is given")
      .add("--batch-size", flags.batch_size, "Examples in a step, over all ranks")
      .add("--stats-every", flags.stats_every, "Steps between statistics; 0 is off", 0)
      .add("--data", flags.data, "The folder of the four IDX files")
      .add("--limit", flags.limit, "Use only the first N examples of each split")
      .add("--commit-interval", flags.commit_interval, "Seconds between commits of the report; 0 is every row")
      .add_resume()
      .run(argc, argv, [&] { train(flags); });
}
