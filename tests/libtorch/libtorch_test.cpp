// Few files, because each that includes LibTorch takes a minute to build and lint.

#include <ATen/DLConvertor.h>
#include <torch/cuda.h>
#include <torch/nn.h>
#include <torch/utils.h>

#include <spotter/extensions.hpp>
#include <spotter/interop/dlpack.hpp>
#include <spotter/libtorch.hpp>
#include <spotter/statistics.hpp>

// LibTorch's logging has a macro of this name too.
#undef CHECK
#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

void ignore_metrics(std::int64_t /*examples*/, const Metrics& /*metrics*/) {}

torch::Device place() { return torch::Device{device().name()}; }

struct Net : torch::nn::Module {
  Net() { to(place()); }

  torch::Tensor forward(const torch::Tensor& x) { return fc(dropout(norm(conv(x)).flatten(1))); }
  torch::Tensor loss() { return forward(torch::randn({4, 2, 12, 12}, fc->weight.options())).square().mean(); }

  torch::nn::Conv2d conv = register_module("conv", torch::nn::Conv2d{2, 8, 3});
  torch::nn::BatchNorm2d norm = register_module("norm", torch::nn::BatchNorm2d{8});
  torch::nn::Dropout dropout = register_module("dropout", torch::nn::Dropout{});
  torch::nn::Linear fc = register_module("fc", torch::nn::Linear{800, 30});
};

Numbers numbers(const torch::Tensor& tensor) {
  const torch::Tensor plain = tensor.detach().to(torch::kCPU, torch::kDouble).contiguous();
  return {plain.data_ptr<double>(), plain.data_ptr<double>() + plain.numel()};
}

void check_statistics(const TensorView& view, const torch::Tensor& tensor) {
  const TensorStatistics found = StatisticsEngine{}.compute({view}).to_host()[0];
  const torch::Tensor wide = tensor.detach().to(torch::kCPU, torch::kDouble);
  const torch::Tensor fractions = torch::tensor(StatisticsOptions{}.percentiles, torch::kDouble) / 100;
  check_close(found.percentiles, numbers(torch::quantile(wide, fractions)), 1e-14, 1e-12);
  check_close({found.mean, found.std}, {wide.mean().item<double>(), wide.std(false).item<double>()}, 1e-14, 1e-12);
}

}  // namespace

TEST_CASE("statistics of a module equal LibTorch's on doubles", "[device]") {
  torch::manual_seed(1);
  Net net;
  net.to(GENERATE(torch::kFloat, torch::kBFloat16));
  net.conv->weight.set_data(net.conv->weight.contiguous(torch::MemoryFormat::ChannelsLast));
  net.loss().backward();
  const std::vector<Parameter> all = libtorch::parameters(net)->parameters();
  REQUIRE(all.size() == 9);
  for (const Parameter& parameter : all) {
    const bool is_buffer = net.named_buffers().contains(parameter.name);
    const torch::Tensor tensor = (is_buffer ? net.named_buffers() : net.named_parameters())[parameter.name];
    CHECK(parameter.data.data() == tensor.data_ptr());
    CHECK((parameter.trained == !is_buffer && parameter.grad.has_value() == !is_buffer));
    check_statistics(parameter.data, tensor);
    if (parameter.grad) check_statistics(*parameter.grad, tensor.grad());
  }
  CHECK(libtorch::parameters(net, {.buffers = false})->parameters().size() == 6);
}

TEST_CASE("views have the elements of any tensor, both ways and through DLPack", "[device]") {
  const torch::Tensor base = torch::arange(24, place()).view({1, 2, 3, 4}).remainder(7);
  for (const auto type : {at::kFloat, at::kDouble, at::kHalf, at::kBFloat16, at::kFloat8_e4m3fn, at::kFloat8_e5m2,
                          at::kChar, at::kShort, at::kInt, at::kLong, at::kByte, at::kUInt16, at::kUInt32, at::kBool}) {
    const torch::Tensor typed = base.to(type);
    for (const torch::Tensor& tensor : {typed, typed.transpose(1, 3), typed.slice(3, 1, 4, 2),
                                        typed.expand({2, 2, 3, 4}), typed[0][1][2][3], typed.slice(1, 0, 0)}) {
      CAPTURE(c10::toString(type));
      const TensorView view = libtorch::view(tensor);
      CHECK(view.to_host() == numbers(tensor));
      CHECK(numbers(libtorch::tensor(view)) == numbers(tensor));
      CHECK(from_dlpack(at::toDLPack(tensor)).to_host() == numbers(tensor));
      CHECK(numbers(at::fromDLPack(to_dlpack(view))) == numbers(tensor));
    }
  }
  const torch::Tensor one = torch::ones({1}, place());
  CHECK(libtorch::view(torch::complex(one, 2 * one).conj()).to_host() == Numbers{1, -2});
  CHECK_THROWS_WITH(libtorch::view(torch::Tensor{}), says("undefined"));
  CHECK_THROWS_WITH(libtorch::view(torch::empty({2}, torch::kMeta)), says("is on meta"));
}

TEST_CASE("gradients may be undefined, replaced, sparse or frozen", "[device]") {
  torch::nn::Embedding table{torch::nn::EmbeddingOptions{5, 2}.sparse(true)};
  table->to(place());
  table->register_parameter("tied", table->weight);
  table->register_parameter("frozen", torch::ones({2}, place()), false);
  ExtensionManager manager{libtorch::parameters(table)};
  manager.extend(ParameterStatistics{});
  const Recorder& rows = manager.extend(Recorder{});
  manager.step([](Context&) {});
  manager.step([&](Context&) { table(torch::tensor({1, 1, 3}, place())).sum().backward(); });
  manager.step([&](Context&) { table->weight.mutable_grad() = torch::ones_like(table->weight); });
  manager.step([&](Context&) { table->zero_grad(); });
  manager.finish();
  CHECK(rows.values("parameters/data/nans").size() == 4 * 2);
  CHECK(rows.iterations("parameters/grad/max") == Iterations{2, 3});
  CHECK(rows.values("parameters/grad/max") == Numbers{2, 1});
  CHECK(rows.values("parameters/grad/zeros") == Numbers{6, 0});
}

TEST_CASE("a view of a loss does not keep its graph", "[device]") {
  const torch::Tensor saved = torch::full({3}, 2.0, place());
  const auto users = saved.use_count();
  torch::Tensor loss = (torch::ones({3}, torch::device(place()).requires_grad(true)) * saved).sum();
  const TensorView view = libtorch::view(loss);
  REQUIRE(saved.use_count() > users);
  loss.reset();
  CHECK(saved.use_count() == users);
  CHECK(Value{view}.item() == 6);
}

TEST_CASE("one call taps an output and its gradient", "[device]") {
  const torch::Tensor weight = torch::tensor({-1.0F, 2.0F}, place()).reshape({1, 2}).requires_grad_();
  const auto step = [&](Context& context) {
    (3 * libtorch::tap(context, "relu", weight.relu(), {.activation = Activation::relu})).sum().backward();
  };
  Trainer trainer{scripted(step), iterations(3)};
  trainer.extend(ActivationStatistics{}, {.trigger = every(iterations(2))});
  const Recorder& recorder = trainer.extend(Recorder{});
  trainer.run();
  CHECK(recorder.values("activations/output/dead") == Numbers{0.5});
  CHECK(recorder.values("activations/output/max") == Numbers{2});
  CHECK(recorder.values("activations/grad/mean") == Numbers{3});
}

TEST_CASE("a TorchScript module is watched and evaluated", "[device]") {
  torch::jit::Module script{"Scale"};
  script.register_attribute("training", c10::BoolType::get(), true);
  script.register_parameter("factor", torch::full({2}, 3.0, torch::device(place()).requires_grad(true)), false);
  script.register_buffer("offset", torch::ones({2}, place()));
  script.define("def forward(self, x):\n  return (x * self.factor + self.offset).sum()\n");
  script.forward({torch::tensor({4.0, 5.0}, place())}).toTensor().backward();
  const std::vector<Parameter> all = libtorch::parameters(script)->parameters();
  REQUIRE(all.size() == 2);
  CHECK((all[0].name == "factor" && all[1].name == "offset"));
  CHECK(all[0].grad.value_or(TensorView{}).to_host() == Numbers{4, 5});
  libtorch::evaluation(script, [&](const BatchSink&) { CHECK_FALSE(script.is_training()); })(ignore_metrics);
  CHECK(script.is_training());
}

TEST_CASE("an evaluation has no gradients, and gives each module its mode back after an error") {
  Net net;
  net.norm->eval();
  const Evaluation failing = libtorch::evaluation(net, [&](const BatchSink&) {
    CHECK_FALSE(net.dropout->is_training());
    CHECK_FALSE(net.loss().requires_grad());
    throw Error{"stop"};
  });
  CHECK_THROWS_WITH(failing(ignore_metrics), "stop");
  CHECK((net.is_training() && net.dropout->is_training() && !net.norm->is_training() && at::GradMode::is_enabled()));
}

TEST_CASE("shifts and clipping act on the optimizer", "[device]") {
  torch::nn::Module module;
  const torch::Tensor a = module.register_parameter("a", torch::zeros({}, place()));
  const torch::Tensor b = module.register_parameter("b", torch::zeros({}, place()));
  torch::optim::SGD optimizer{{a}, 1};
  optimizer.add_param_group({{b}, std::make_unique<torch::optim::SGDOptions>(10)});
  Trainer trainer{libtorch::updater(module, optimizer, 0, [&](Context&) { return 3 * a + 4 * b; }), iterations(3)};
  trainer.extend(LinearShift{"lr", {0, 2}, {0, 2}});
  trainer.extend(libtorch::GradientClipping{optimizer, 1});
  trainer.extend(ParameterStatistics{{.before_update = true}});
  const Recorder& rows = trainer.extend(Recorder{});
  trainer.run();
  CHECK(rows.values("clipping/norm") == Numbers{5, 5, 5});
  CHECK(rows.values("parameters/grad/total_l2") == Numbers{5, 5, 5});
  check_close({a.item<double>(), b.item<double>()}, {-(0 + 1 + 2) * 0.6, -(0 + 10 + 20) * 0.8}, 1e-5);
}

TEST_CASE("a resumed LibTorch run equals an unbroken one", "[device]") {
  at::globalContext().setDeterministicCuDNN(true);
  const ScratchFolder folder;
  const auto train = [&]<class Optimizer>(const char* name, int seed, std::int64_t steps) {
    torch::manual_seed(seed);
    Net net;
    Optimizer optimizer{net.parameters(), 0.01};
    const std::shared_ptr<Updater> updater = libtorch::updater(net, optimizer, 0, [&](Context&) { return net.loss(); });
    Trainer trainer{updater, iterations(steps)};
    trainer.extend(ExponentialShift{"lr", 0.9});
    trainer.extend(Snapshot{folder / name, {.autoload = true}}, {.trigger = every(iterations(3))});
    trainer.run();
    std::vector<Numbers> tensors;
    for (const Parameter& parameter : updater->parameters()) tensors.push_back(parameter.data.to_host());
    return tensors;
  };
  train.operator()<torch::optim::Adam>("broken", 1, 3);
  CHECK(train.operator()<torch::optim::Adam>("broken", 2, 7) == train.operator()<torch::optim::Adam>("whole", 1, 7));
  CHECK_THROWS_WITH(train.operator()<torch::optim::SGD>("broken", 1, 9), says("SGD/archive\" was not saved"));
}

#ifdef SPOTTER_LIBTORCH_HAS_CUDA
TEST_CASE("work is ordered on LibTorch's current stream", "[cuda]") {
  const c10::cuda::CUDAStream side = c10::cuda::getStreamFromPool();
  c10::cuda::setCurrentCUDAStream(side);
  torch::Tensor sums = torch::ones({4096, 4096}, place());
  for (int repeat = 0; repeat < 20; ++repeat) sums = sums.mm(sums) / 4096;
  const TensorView view = libtorch::view(sums + 1);
  CHECK(view.stream().native_handle() == side.stream());
  CHECK(StatisticsEngine{}.compute({view})[Statistic::min].item() == 2);
  c10::cuda::setCurrentCUDAStream(c10::cuda::getDefaultCUDAStream());
}
#endif
