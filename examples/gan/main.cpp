// A generative adversarial network: two models, two optimizers, and a step that is written by hand.

#include <cmath>
#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

#include "common/command_line.hpp"

using namespace spotter;

namespace {

struct Flags : CommonFlags {
  double epochs = 20;
  std::int64_t batch_size = 100;
  std::int64_t sample_every = 600;
  std::string data = fashion_mnist_folder;
  std::int64_t limit = INT64_MAX;
};

constexpr std::int64_t noise_size = 100;

nn::Sequential make_generator(const Device& device, std::uint64_t seed) {
  nn::Sequential model{device, {.seed = seed}};
  model.add("l1", nn::Linear{noise_size, 256});
  model.add("leaky1", nn::LeakyReLU{0.2});
  model.add("l2", nn::Linear{256, 512});
  model.add("leaky2", nn::LeakyReLU{0.2});
  model.add("l3", nn::Linear{512, 1024});
  model.add("leaky3", nn::LeakyReLU{0.2});
  model.add("l4", nn::Linear{1024, 784});
  model.add("tanh", nn::Tanh{});
  return model;
}

nn::Sequential make_discriminator(const Device& device, std::uint64_t seed) {
  nn::Sequential model{device, {.seed = seed}};
  constexpr std::int64_t widths[] = {784, 1024, 512, 256};
  for (int layer = 1; layer <= 3; ++layer) {
    const std::string number = std::to_string(layer);
    model.add("l" + number, nn::Linear{widths[layer - 1], widths[layer]});
    model.add("leaky" + number, nn::LeakyReLU{0.2});
    model.add("dropout" + number, nn::Dropout{0.3});
  }
  model.add("l4", nn::Linear{256, 1});
  return model;
}

// A value that is derived from others is computed when they have arrived, so the step does not wait for a GPU.
Value mean_probability(const TensorView& logits) {
  return Value::derive({logits}, {}, DType::float64, [](auto sources, auto mean) {
    mean[0] = 0;
    for (const double logit : sources[0])
      mean[0] += 1 / (1 + std::exp(-logit)) / static_cast<double>(sources[0].size());
  });
}

Value sum(const Value& a, const Value& b) {
  return Value::derive({a, b}, {}, DType::float64,
                       [](auto sources, auto total) { total[0] = sources[0][0] + sources[1][0]; });
}

// What is added to a StandardUpdater gets statistics and goes into snapshots, under its name.
class GanUpdater final : public nn::StandardUpdater {
 public:
  GanUpdater(const nn::Dataset& images, const Flags& flags)
      : random_{flags.seed + 2},
        is_real_{Tensor::from(std::vector<float>(flags.batch_size, 1), {flags.batch_size}, images.x().device())},
        is_fake_{Tensor::zeros({flags.batch_size}, DType::float32, images.x().device())} {
    const nn::Adam adam{.lr = 2e-4, .beta1 = 0.5};
    add("generator", make_generator(images.x().device(), flags.seed), adam);
    add("discriminator", make_discriminator(images.x().device(), flags.seed + 1), adam);
    add("main", images.batches(flags.batch_size, {.seed = flags.seed}));
  }

  void update(Context& context) override {
    nn::Sequential& generator = model("generator");
    nn::Sequential& discriminator = model("discriminator");
    generator.clear_grads();
    discriminator.clear_grads();

    // The discriminator learns to call real images real...
    const nn::Batch real = next_batch(context);
    const TensorView real_logits = discriminator.forward(real.x);
    const nn::Loss real_loss = nn::sigmoid_cross_entropy(real_logits, is_real_);
    discriminator.backward(real_loss.gradient);

    // ...and fakes fake. Gradients add up until they are cleared.
    const TensorView fakes = generator.forward(random_.normal({real.size(), noise_size}, stream()));
    const TensorView fake_logits = discriminator.forward(fakes);
    const nn::Loss fake_loss = nn::sigmoid_cross_entropy(fake_logits, is_fake_);
    discriminator.backward(fake_loss.gradient);

    // The generator wants them called real. Its gradient passes through the discriminator and leaves no trace there.
    const nn::Loss fooling_loss = nn::sigmoid_cross_entropy(fake_logits, is_real_);
    generator.backward(
        discriminator.backward(fooling_loss.gradient, {.input_gradient = true, .weight_gradients = false}));

    const Value discriminator_loss = sum(real_loss.value(), fake_loss.value());
    context.report("loss", sum(discriminator_loss, fooling_loss.value()));
    context.report("generator/loss", fooling_loss.value());
    context.report("discriminator/loss", discriminator_loss);
    context.report("discriminator/real", mean_probability(real_logits));
    context.report("discriminator/fake", mean_probability(fake_logits));

    if (!context.before_update()) return;
    optimizer("discriminator").update(discriminator.weights());
    optimizer("generator").update(generator.weights());
  }

  // With the noise's position saved too, a resumed run equals an unbroken one.
  void serialize(const Serializer& fields) override {
    StandardUpdater::serialize(fields);
    const Serializer noise = fields.child("noise");
    random_.serialize(noise);
  }

 private:
  nn::Random random_;
  Tensor is_real_;
  Tensor is_fake_;
};

void train(const Flags& flags) {
  const Device device = Device::parse(flags.device);
  std::cout << "Training on " << device.description() << '\n';

  // Batches have pixels from -1 to 1, like the generator's output.
  const nn::Dataset bytes = nn::read_mnist(flags.data, "train").first(flags.limit).to(device);
  const nn::Dataset images{bytes.x(), std::nullopt, {.scale = 2.0 / 255, .offset = -1}};
  const auto updater = std::make_shared<GanUpdater>(images, flags);
  Trainer trainer{updater, flags.iterations ? iterations(*flags.iterations) : epochs(flags.epochs)};

  // The same noise each time shows how the generator changes. An image is reported like any other value.
  const Tensor fixed_noise = nn::Random{flags.seed + 3}.normal({16, noise_size}, device);
  const auto draw_samples = [&](Context& context) {
    const TensorView samples = updater->model("generator").predict(fixed_noise).reshape({16, 28, 28});
    context.report("grid", image_grid(samples, {.range = {{-1, 1}}}));
  };
  trainer.extend(draw_samples,
                 {.trigger = any_of({every(iterations(flags.sample_every)), at_end()}), .name = "samples"});
  trainer.extend(ParameterStatistics{}, {.trigger = any_of({once(), every(iterations(10))})});

  const std::filesystem::path out = flags.output_folder();
  trainer.extend(Snapshot{out, {.keep = 2, .autoload = flags.resume, .overwrite = flags.overwrite}},
                 {.trigger = flags.snapshot_every > 0 ? every(iterations(flags.snapshot_every)) : manual_schedule({})});
  trainer.extend(StopOnSignal{});
  trainer.extend(Hdf5Reporter{out / "report.h5", {.overwrite = flags.overwrite}});
  trainer.extend(ImageReport{out});
  trainer.extend(PrintReport{{"generator/loss", "discriminator/loss", "discriminator/real", "discriminator/fake"}});
  trainer.extend(ProgressBar{});

  trainer.start();
  if (trainer.progress().iteration > 0)
    std::cout << "resumed at iteration " << trainer.progress().iteration << std::endl;
  trainer.run();
  std::cout << "The report and the samples are in " << out.string() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  flags.snapshot_every = 600;
  return CommandLine{"Trains a GAN on Fashion-MNIST, or on MNIST with --data.", flags}
      .add("--epochs", flags.epochs, "Passes over the data, unless --iterations is given")
      .add("--batch-size", flags.batch_size, "Real images in a step")
      .add("--sample-every", flags.sample_every, "Steps between grids of samples")
      .add("--data", flags.data, "The folder of the IDX files")
      .add("--limit", flags.limit, "Use only the first N images")
      .add_resume()
      .run(argc, argv, [&] { train(flags); });
}
