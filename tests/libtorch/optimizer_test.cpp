// What the optimizer trains is watched, averaged, saved and restored by name.

#include <spotter/extensions.hpp>
#include <spotter/libtorch.hpp>

// LibTorch's logging has a macro of this name too.
#undef CHECK
#include "support/runs.hpp"
#include "support/thread_ranks.hpp"

using namespace spotter;
using namespace spotter::test;
using torch::optim::SGD;
using torch::optim::SGDOptions;

namespace {

at::Tensor scalar(double value) { return torch::full({}, value, torch::kDouble).requires_grad_(); }

/// The parameters a and b, which start at 1.
struct Pair : torch::nn::Module {
  explicit Pair(bool b_first = false) {
    if (b_first) register_parameter("b", b);
    register_parameter("a", a);
    if (!b_first) register_parameter("b", b);
  }
  [[nodiscard]] Numbers values() const { return {a.item<double>(), b.item<double>()}; }
  [[nodiscard]] at::Tensor linear_loss() const { return a + 10 * b; }

  at::Tensor a = scalar(1);
  at::Tensor b = scalar(1);
};

torch::optim::OptimizerParamGroup group(std::vector<at::Tensor> members, const SGDOptions& options) {
  return {std::move(members), std::make_unique<SGDOptions>(options)};
}

/// A run that resumes from its state, if it has any, and leaves its last state there.
struct Run {
  struct Keeper final : Extension {
    explicit Keeper(SavedState& kept) : state{&kept} {}
    void prepare(Context& context) override { context.resume(*state); }
    void run(Context& context) override {
      context.save_state([this](SavedState saved) { *state = std::move(saved); });
    }
    SavedState* state;
  };

  Run() : earlier{set_notice_handler([this](std::string_view text) { notices.append(text) += '\n'; })} {}
  Run(const Run&) = delete;
  ~Run() { set_notice_handler(earlier); }

  void to(std::int64_t steps, torch::nn::Module& module, torch::optim::Optimizer& optimizer,
          const libtorch::LossFunction& loss, const libtorch::ModelOptions& options = {}) {
    Trainer trainer{libtorch::updater(module, optimizer, 0, loss, options), iterations(steps)};
    if (!halved.empty()) trainer.extend(ExponentialShift{halved, 0.5});
    trainer.extend(Keeper{state});
    trainer.run();
  }
  void to(std::int64_t steps, Pair& pair, torch::optim::Optimizer& optimizer) {
    to(steps, pair, optimizer, [&](Context&) { return pair.linear_loss(); });
  }

  /// Takes away what release 0.1 did not save.
  void as_first_release() {
    std::erase_if(state, [](const auto& field) {
      return field.first.ends_with("/names") || field.first.ends_with("/has_state") ||
             field.first.starts_with("model/outside");
    });
    for (auto& [key, field] : state) {
      if (halved.empty() && key.find("/ratios/") != std::string::npos) field = Tensor::empty({0}, DType::float64);
    }
  }

  std::string halved;
  SavedState state;
  std::string notices;
  NoticeHandler earlier;
};

/// Saves a count of its own, but not its state(). Its options have no get_lr().
class OwnOptimizer final : public torch::optim::Optimizer {
 public:
  struct Options : torch::optim::OptimizerCloneableOptions<Options> {};
  explicit OwnOptimizer(std::vector<at::Tensor> members) : Optimizer{std::move(members), std::make_unique<Options>()} {}

  at::Tensor step(LossClosure /*closure*/) override {
    state()[param_groups()[0].params()[0].unsafeGetTensorImpl()] = std::make_unique<torch::optim::SGDParamState>();
    ++steps;
    return {};
  }
  void save(torch::serialize::OutputArchive& archive) const override { archive.write("steps", c10::IValue{steps}); }
  void load(torch::serialize::InputArchive& archive) override {
    c10::IValue saved;
    archive.read("steps", saved);
    steps = saved.toInt();
  }

  std::int64_t steps = 0;
};

}  // namespace

TEST_CASE("sparse gradients, and tensors outside the module, are averaged among ranks") {
  const std::vector<Numbers> found = on_ranks(2, [](const Rank& ranks) {
    torch::nn::Module module;
    const at::Tensor table = module.register_parameter("table", torch::zeros({2, 1}));
    const at::Tensor outside = scalar(10.0 * ranks->rank());
    // The program gives a master copy its gradient.
    const at::Tensor master = torch::zeros({});
    SGD optimizer{{table, outside, master}, 1};
    const auto loss = [&](Context& context) {
      context.count_examples(1);
      master.mutable_grad() = torch::full({}, 4.0 * ranks->rank());
      const at::Tensor row = torch::embedding(table, torch::tensor({ranks->rank()}), -1, false, true);
      return (row * torch::ones({1})).sum() + outside * (1 + 2 * ranks->rank());
    };
    Trainer trainer{libtorch::updater(module, optimizer, 0, loss), iterations(1)};
    trainer.distribute(ranks);
    trainer.run();
    return Numbers{table[0].item<double>(), table[1].item<double>(), outside.item<double>(), master.item<double>(),
                   table.grad().is_sparse() ? 1.0 : 0.0};
  });
  for (const Numbers& own : found) CHECK(own == Numbers{-0.5, -0.5, -2, -2, 1});
}

TEST_CASE("a tensor that only the optimizer holds is a parameter like any other") {
  const bool named = GENERATE(false, true);
  Run run;
  const auto train = [&](std::int64_t steps) {
    Pair pair;
    const at::Tensor temperature = scalar(0);
    SGD optimizer{{temperature, pair.a}, 1};
    libtorch::ModelOptions options;
    if (named) options.tensors = {{"temperature", temperature}};
    run.to(
        steps, pair, optimizer, [&](Context&) { return temperature + pair.a; }, options);
    const Parameter last = libtorch::parameters(pair, optimizer, options)->parameters().back();
    CHECK(last.name == (named ? "temperature" : "optimizer.0"));
    CHECK(last.grad.value().to_host() == Numbers{1});
    return temperature.item<double>();
  };
  train(3);
  CHECK(train(5) == -5);
  CHECK(run.notices.empty());
  run.as_first_release();
  CHECK(train(6) == -1);
  CHECK_THAT(run.notices, says("does not restore"));
}

TEST_CASE("tensors outside the module keep their names when they move, and named ones resume in any order") {
  torch::nn::Module module;
  const at::Tensor a = scalar(1);
  const at::Tensor b = scalar(2);
  SGD optimizer{{a}, 1};
  const std::shared_ptr<Model> model = libtorch::parameters(module, optimizer);
  CHECK(model->parameters().at(0).name == "optimizer.0");
  optimizer.param_groups()[0].params() = {b, a};
  CHECK((model->parameters().at(0).name == "optimizer.1" && model->parameters().at(1).name == "optimizer.0"));

  Run run;
  run.to(1, module, optimizer, [&](Context&) { return a + b; });
  run.to(2, module, optimizer, [&](Context&) { return a + b; });
  CHECK_THAT(run.notices, says("restored by their order"));
  SGD lacking{{b}, 1};
  CHECK_THROWS_WITH(run.to(3, module, lacking, [&](Context&) { return a + b; }), says(R"(it held "optimizer.1")"));
  run.to(3, module, lacking, [&](Context&) { return a + b; }, {.tensors = {{"optimizer.1", a}, {"optimizer.0", b}}});
  CHECK((a.item<double>() == -2 && b.item<double>() == -1));
}

TEST_CASE("a schedule follows the first group whose value is not 0, wherever the groups move") {
  Run run;
  run.halved = "lr";
  Pair pair;
  SGD optimizer{{group({pair.a}, 0), group({pair.b}, 0.1)}, 0};
  Numbers rates;
  run.to(3, pair, optimizer, [&](Context& context) {
    auto& groups = optimizer.param_groups();
    for (auto& one : groups) rates.push_back(one.options().get_lr());
    if (context.progress().iteration == 2) groups = std::vector{groups[1], groups[0]};
    return pair.linear_loss();
  });
  CHECK(rates == Numbers{0, 0.1, 0, 0.05, 0.025, 0});
  check_close(pair.values(), {1, 1 - 1.75}, 1e-12);
}

TEST_CASE("a group that the loop raises from 0 follows the schedule from then on") {
  Run run;
  run.halved = "lr";
  Pair pair;
  SGD optimizer{{group({pair.a}, 0), group({pair.b}, 1)}, 0};
  Numbers rates;
  run.to(4, pair, optimizer, [&](Context& context) {
    auto& groups = optimizer.param_groups();
    if (context.progress().iteration == 2) groups[0].options().set_lr(0.25);
    for (auto& one : groups) rates.push_back(one.options().get_lr());
    return pair.linear_loss();
  });
  CHECK(rates == Numbers{0, 1, 0.25, 0.5, 0.125, 0.25, 0.0625, 0.125});
}

TEST_CASE("a group that the loop adds comes back with a resume") {
  Run run;
  const auto train = [&](std::int64_t steps) {
    Pair pair;
    torch::optim::Adam optimizer{{pair.a}, 0.1};
    run.to(steps, pair, optimizer, [&](Context& context) {
      if (context.progress().iteration >= 2 && optimizer.param_groups().size() == 1)
        optimizer.add_param_group({{pair.b}});
      return pair.a.square() + 100 * pair.b.square();
    });
    return pair.values();
  };
  train(3);
  const Numbers resumed = train(5);
  CHECK_THAT(run.notices, says(R"(also held "b")"));
  run.state.clear();
  CHECK(resumed == train(5));
  check_close(resumed, {0.507964, 0.633318}, 1e-6);
}

TEST_CASE("a group that the program adds again after a resume is refused") {
  Run run;
  const auto train = [&](std::int64_t steps) {
    Pair pair;
    SGD optimizer{{pair.a}, 0.1};
    bool added = false;
    run.to(steps, pair, optimizer, [&](Context&) {
      if (!std::exchange(added, true)) optimizer.add_param_group({{pair.b}});
      return pair.linear_loss();
    });
  };
  train(1);
  CHECK_THROWS_WITH(train(2), says("only if the optimizer lacks it"));
}

TEST_CASE("state and options follow the name") {
  const SGDOptions slow = SGDOptions{0.1}.momentum(0.5);
  Run run;
  Pair first;
  Pair second{true};
  SECTION("in another order") {
    SGD before{first.parameters(), slow};
    run.to(1, first, before);
    SGD after{second.parameters(), slow};
    run.to(2, second, after);
    check_close(second.values(), {0.75, -1.5}, 1e-12);
  }
  SECTION("into split groups, and back into one") {
    SGD one{first.parameters(), slow};
    run.to(1, first, one);
    SGD two{{group({second.b}, 7), group({second.a}, 7)}, 7};
    const auto& held = static_cast<const SGDOptions&>(two.param_groups()[0].options());
    run.to(2, second, two);
    check_close(second.values(), {0.75, -1.5}, 1e-12);
    CHECK(held.momentum() == 0.5);
    run.to(3, first, one);
    check_close(first.values(), {0.575, -3.25}, 1e-12);
  }
  SECTION("with the groups swapped") {
    run.halved = GENERATE("", "lr");
    SGD before{{group({first.a}, 0.1), group({first.b}, 1)}, 1};
    run.to(1, first, before);
    SGD after{{group({second.b}, 1), group({second.a}, 0.1)}, 1};
    run.to(3, second, after);
    const double steps = run.halved.empty() ? 3 : 1.75;
    check_close(second.values(), {1 - 0.1 * steps, 1 - 10 * steps}, 1e-12);
  }
  SECTION("beside a parameter that is new to the optimizer") {
    SGD before{{first.b}, slow};
    run.to(1, first, before);
    SGD after{{second.a, second.b}, slow};
    run.to(2, second, after);
    check_close(second.values(), {0.9, -1.5}, 1e-12);
  }
  CHECK(run.notices.empty());
}

TEST_CASE("a snapshot without names, as release 0.1 wrote them, resumes by position") {
  Run run;
  const auto train = [&](std::int64_t steps) {
    Pair pair;
    SGD optimizer{{group({pair.a}, SGDOptions{0.1}.momentum(0.5)), group({pair.b}, SGDOptions{0.2}.weight_decay(0.1))},
                  1};
    run.to(steps, pair, optimizer);
    return pair.values();
  };
  const Numbers unbroken = train(3);
  run.state.clear();
  train(1);
  run.as_first_release();
  Pair other;
  SGD one_group{other.parameters(), 1};
  CHECK_THROWS_WITH(run.to(3, other, one_group), says("another number of groups"));
  run.state.find("hyperparameters/weight_decay")->second = Tensor::zeros({}, DType::float64);
  CHECK(train(3) == unbroken);
}

TEST_CASE("a refused resume has changed nothing, and is an error of Spotter's") {
  Run run;
  Pair first;
  SGD before{{group({first.a}, SGDOptions{0.1}.momentum(0.5)), group({first.b}, 0.2)}, 1};
  run.to(1, first, before);

  Pair pair;
  SGD optimizer{{group({pair.a}, 7)}, 7};
  const auto spoil = [&](const char* key) {
    const Tensor& saved = std::get<Tensor>(run.state.at(key));
    saved.copy_from(Tensor::zeros(saved.shape(), saved.dtype()));
  };
  SECTION("joined groups") { optimizer.param_groups()[0].params().push_back(pair.b); }
  SECTION("a damaged archive") { spoil("model/optimizer/torch::optim::SGD/archive"); }
  SECTION("a damaged generator") { spoil("model/random/cpu"); }
  SECTION("another module") { pair.register_buffer("new", torch::zeros({1})); }
  CHECK_THROWS_AS(run.to(2, pair, optimizer), ArgumentError);
  CHECK(pair.values() == Numbers{1, 1});
  CHECK(optimizer.state().empty());
  REQUIRE(optimizer.param_groups().size() == 1);
  CHECK(optimizer.param_groups()[0].options().get_lr() == 7);
}

TEST_CASE("LBFGS resumes only in the same order") {
  Pair pair;
  torch::optim::LBFGS before{{pair.a, pair.b}};
  torch::optim::LBFGS after{{pair.b, pair.a}};
  SavedState state;
  libtorch::parameters(pair, before)->serialize({state, Serializer::Mode::save});
  CHECK_NOTHROW(libtorch::parameters(pair, before)->serialize({state, Serializer::Mode::check}));
  CHECK_THROWS_WITH(libtorch::parameters(pair, after)->serialize({state, Serializer::Mode::check}), says("same order"));
}

TEST_CASE("an optimizer of the user's own is restored, but not by a resume that is refused") {
  Run run;
  Pair pair;
  OwnOptimizer before{pair.parameters()};
  run.to(2, pair, before);
  Pair larger;
  larger.register_buffer("new", torch::zeros({1}));
  OwnOptimizer refused{larger.parameters()};
  CHECK_THROWS_AS(run.to(3, larger, refused), ArgumentError);
  CHECK(refused.steps == 0);
  OwnOptimizer after{pair.parameters()};
  run.to(3, pair, after);
  CHECK(after.steps == 3);
  CHECK_THAT(run.notices, says("starts afresh"));
}

TEST_CASE("clipping counts a tied weight once") {
  Pair pair;
  SGD optimizer{{pair.a, pair.b, pair.a}, 0};
  Trainer trainer{libtorch::updater(pair, optimizer, 0, [&](Context&) { return 3 * pair.a + 4 * pair.b; }),
                  iterations(1)};
  trainer.extend(libtorch::GradientClipping{optimizer, 1});
  trainer.run();
  check_close({pair.a.grad().item<double>(), pair.b.grad().item<double>()}, {0.6, 0.8}, 1e-12);
}

TEST_CASE("what LibTorch cannot hold or show is refused with an error of Spotter's") {
  const std::vector<float> values{1, 2, 3, 4};
  const TensorView reversed{&values[3], DType::float32, {4}, {}, {.strides = Shape{-1}}};
  CHECK_THROWS_WITH(libtorch::tensor(reversed), says("no negative ones"));
  CHECK(libtorch::tensor(reversed.rows(1, 2)).item<float>() == 3);
  CHECK(libtorch::tensor(reversed.clone())[0].item<float>() == 4);
  CHECK_THROWS_AS(libtorch::view(at::_nested_tensor_from_tensor_list({torch::ones({1}), torch::ones({2})})),
                  ArgumentError);
  CHECK_THROWS_AS(libtorch::allocate(std::size_t{1} << 62, Device::cpu()), Error);
}

TEST_CASE("LibTorch's allocator gives memory that lives as long as its pointer", "[device]") {
  const std::shared_ptr<void> memory = libtorch::allocate(8, device());
  const TensorView floats_there{memory.get(), DType::float32, {2}, device()};
  floats_there.copy_from(floats({1, 2}));
  CHECK(libtorch::allocate(8, device()) != memory);
  CHECK(floats_there.to_host() == Numbers{1, 2});
}

TEST_CASE("the optimizer's state is watched under the names that PyTorch gives it") {
  const auto record = [](Pair& pair, torch::optim::Optimizer&& optimizer) {
    Trainer trainer{libtorch::updater(pair, optimizer, 0, [&](Context&) { return pair.linear_loss(); }), iterations(2)};
    trainer.extend(ParameterStatistics{{.optimizer_state = true}});
    const Recorder& recorder = trainer.extend(Recorder{});
    trainer.run();
    return recorder;
  };
  Pair pair;
  const Recorder adam = record(pair, torch::optim::AdamW{pair.parameters()});
  check_close(adam.values("parameters/exp_avg/mean"), {0.1, 1, 0.19, 1.9}, 1e-12);
  check_close(adam.values("parameters/exp_avg_sq/mean"), {0.001, 0.1, 0.001999, 0.1999}, 1e-12);
  CHECK(adam.values("parameters/max_exp_avg_sq/mean").empty());
  const Recorder sgd = record(pair, SGD{pair.parameters(), SGDOptions{1}.momentum(0.5)});
  CHECK(sgd.values("parameters/momentum_buffer/mean") == Numbers{1, 10, 1.5, 15});
}
