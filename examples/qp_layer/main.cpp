// Learns the constraints of a quadratic program from examples of its solutions. The layer, in layer/, is an ordinary
// class of the user's own.

#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

#include "common/command_line.hpp"
#include "layer/quadratic_program.hpp"

using namespace spotter;

namespace {

constexpr std::int64_t variables = 3;

// With Q the identity, the layer moves the point -p to the nearest one inside a random polytope.
nn::Sequential random_polytope(std::int64_t faces, const Device& device, nn::Random& random) {
  nn::Sequential model{device};
  // There are no equalities, so A and b are left out. The model moves the matrices to its device.
  model.add("qp", QuadraticProgram{{.Q = Tensor::from<float>({1, 0, 0, 0, 1, 0, 0, 0, 1}, {variables, variables}),
                                    .G = random.normal({faces, variables}),
                                    .h = Tensor::from(std::vector<float>(faces, 1), {faces})}});
  model.weight("qp/Q").freeze();
  return model;
}

void train(const CommonFlags& flags) {
  const Device device = Device::parse(flags.device);
  std::cout << "Training on " << device.description() << '\n';

  // A hidden polytope gives the examples.
  nn::Random random{flags.seed};
  const nn::Sequential hidden = random_polytope(4, device, random);
  const Tensor p = random.normal({640, variables}, device, 2);
  const auto [train, test] = nn::Dataset{p, hidden.predict(p)}.split(0.2, flags.seed);

  // A face that no example touches gets no gradient, so the model has some to spare.
  const nn::Sequential model = random_polytope(12, device, random);
  const auto updater = std::make_shared<nn::StandardUpdater>(
      model, nn::Adam{.lr = 0.02}, train.batches(32, {.seed = flags.seed}), nn::mean_squared_error);
  Trainer trainer{updater, iterations(flags.iterations.value_or(500))};
  trainer.extend(Evaluator{nn::evaluation(model, test.batches(128), nn::mean_squared_error)},
                 {.trigger = any_of({every(iterations(50)), at_end()}), .call_before_training = true});
  trainer.extend(ParameterStatistics{});

  const std::filesystem::path report = flags.output_folder() / "report.h5";
  trainer.extend(Hdf5Reporter{report, {.overwrite = flags.overwrite}});
  trainer.extend(PrintReport{{"main/loss", "validation/loss"}, {.window = iterations(50)}});
  trainer.run();
  std::cout << "The report is " << report.string() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  CommonFlags flags;
  return CommandLine{"Learns the constraints of a quadratic program from its solutions.", flags}.run(
      argc, argv, [&] { train(flags); });
}
