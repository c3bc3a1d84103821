// Plants one fault in a small Fashion-MNIST classifier, trains it, and lets HealthCheck say what is wrong.

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

#include "common/command_line.hpp"

using namespace spotter;

namespace {

constexpr std::array faults{"none",         "nan-input", "huge-lr",        "tiny-lr", "dead-relu",
                            "deep-sigmoid", "zero-init", "detached-layer", "overfit"};

struct Flags : CommonFlags {
  std::string fault = "none";
  std::int64_t batch_size = 64;
  std::string data = fashion_mnist_folder;
};

// A linear layer whose backward pass forgets its own weights.
class Detached final : public nn::Layer {
 public:
  explicit Detached(nn::Linear layer) : layer_{std::move(layer)} {}

  [[nodiscard]] std::string type() const override { return "Detached"; }
  void initialize(const Stream& stream, nn::Random& random) override { layer_.initialize(stream, random); }
  [[nodiscard]] nn::Weights weights() const override { return layer_.weights(); }
  TensorView forward(const nn::ForwardPass& pass) override { return layer_.forward(pass); }
  TensorView backward(const nn::BackwardPass& pass) override {
    return layer_.backward({pass.input, pass.output, pass.gradient, pass.needs_input_gradient, false});
  }

 private:
  nn::Linear layer_;
};

void fill(const nn::Weight& weight, float value) {
  weight.data().copy_from(Tensor::from(std::vector(weight.data().size(), value), weight.data().shape()));
}

nn::Sequential make_model(const Flags& flags, const Device& device) {
  nn::Sequential model{device, {.seed = flags.seed}};
  const int depth = flags.fault == "deep-sigmoid" ? 12 : 3;
  for (int layer = 1; layer <= depth; ++layer) {
    const auto name = [&](std::string kind) { return kind.append(std::to_string(layer)); };
    nn::Linear linear{layer == 1 ? 784 : 64, 64};
    if (flags.fault == "detached-layer" && layer == 2) {
      model.add(name("l"), Detached{std::move(linear)});
    } else {
      model.add(name("l"), std::move(linear));
    }
    if (flags.fault == "deep-sigmoid") {
      model.add(name("sigmoid"), nn::Sigmoid{});
    } else {
      model.add(name("relu"), nn::ReLU{});
    }
  }
  model.add("scores", nn::Linear{64, 10});

  if (flags.fault == "dead-relu") fill(model.weight("l2/b"), -10);
  if (flags.fault == "zero-init") {
    for (const nn::NamedWeight& named : model.weights()) fill(named.weight, 0);
  }
  return model;
}

nn::Dataset training_data(const Flags& flags) {
  nn::Dataset all = nn::read_mnist(flags.data, "train");
  if (flags.fault == "overfit") return all.first(200);
  if (flags.fault != "nan-input") return all;
  // One pixel of one image.
  const nn::Dataset some = all.first(5000);
  std::vector<float> pixels = some.x().to_host<float>();
  pixels.at(pixels.size() / 2) = NAN;
  return {Tensor::from(pixels, some.x().shape()), some.t(), some.options()};
}

nn::Optimizer make_optimizer(const std::string& fault) {
  if (fault == "overfit") return nn::Adam{.lr = 3e-3};
  return nn::MomentumSGD{.lr = fault == "huge-lr" ? 30 : fault == "tiny-lr" ? 1e-7 : 0.01};
}

void train(const Flags& flags) {
  if (std::ranges::count(faults, flags.fault) == 0) throw ArgumentError{"There is no such fault. --help lists them."};
  const Device device = Device::parse(flags.device);
  std::cout << "Training on " << device.description() << ", with the fault " << flags.fault << std::endl;
  const nn::Dataset train = training_data(flags).to(device);
  const nn::Dataset test = nn::read_mnist(flags.data, "t10k").first(1000).to(device);
  const nn::Sequential model = make_model(flags, device);
  Trainer trainer{
      nn::classifier(model, make_optimizer(flags.fault), train.batches(flags.batch_size, {.seed = flags.seed})),
      iterations(flags.iterations.value_or(600))};
  trainer.extend(Evaluator{nn::evaluation(model, test.batches(500))},
                 {.trigger = any_of({every(iterations(50)), at_end()})});

  // Statistics are taken in every step, and HealthCheck sees them all. The report gets every tenth step, and the flight
  // recorder writes out the whole of the steps that led to a finding.
  const std::filesystem::path out = flags.output_folder();
  trainer.extend(ParameterStatistics{{.update = true}}, {.record = every(iterations(10))});
  trainer.extend(ActivationStatistics{}, {.record = every(iterations(10))});
  const HealthCheck& health = trainer.extend(HealthCheck{{.out = &std::cout}});
  trainer.extend(FlightRecorder{out});
  trainer.extend(Hdf5Reporter{out / "report.h5", {.overwrite = flags.overwrite}});
  trainer.run();

  std::cout << "Findings: " << health.findings().size() << ". To see them again:\n  " << spotter_tool().string()
            << " check " << out / "report.h5" << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  std::string choices = "One of";
  for (const char* fault : faults) choices.append(" ").append(fault);
  return CommandLine{"Plants a fault in a small network, and shows how it is found.", flags}
      .add("--fault", flags.fault, choices)
      .add("--batch-size", flags.batch_size, "Examples in a step")
      .add("--data", flags.data, "The folder of the four IDX files")
      .run(argc, argv, [&] { train(flags); });
}
