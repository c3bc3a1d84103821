#include <algorithm>
#include <map>
#include <spotter/nn/optimizer.hpp>
#include <spotter/runtime/error.hpp>

#include "nn/hooks.hpp"
#include "nn/overloaded.hpp"
#include "support/text.hpp"

namespace spotter::nn {

using namespace detail::nn;

namespace {

/// What the optimizer needs to know of a rule, apart from its arithmetic.
struct Description {
  std::string_view name;
  std::vector<std::pair<std::string_view, double*>> numbers;
  /// The name of each tensor in a snapshot, and in PyTorch.
  std::vector<std::pair<std::string_view, std::string_view>> states{};
};

template <class Rule>
Description describe_adam(std::string_view name, Rule& r) {
  Description description{name,
                          {{"lr", &r.lr}, {"beta1", &r.beta1}, {"beta2", &r.beta2}, {"eps", &r.eps}},
                          {{"m", "exp_avg"}, {"v", "exp_avg_sq"}}};
  if (r.amsgrad) description.states.emplace_back("largest_v", "max_exp_avg_sq");
  return description;
}

Description describe(UpdateRule& rule) {
  return std::visit(
      Overloaded{
          [](SGD& r) {
            return Description{"SGD", {{"lr", &r.lr}}};
          },
          [](MomentumSGD& r) {
            return Description{"MomentumSGD", {{"lr", &r.lr}, {"momentum", &r.momentum}}, {{"v", "momentum_buffer"}}};
          },
          [](NesterovAG& r) {
            return Description{"NesterovAG", {{"lr", &r.lr}, {"momentum", &r.momentum}}, {{"v", "momentum_buffer"}}};
          },
          [](AdaGrad& r) {
            return Description{"AdaGrad", {{"lr", &r.lr}, {"eps", &r.eps}}, {{"h", "sum"}}};
          },
          [](RMSprop& r) {
            return Description{"RMSprop", {{"lr", &r.lr}, {"alpha", &r.alpha}, {"eps", &r.eps}}, {{"s", "square_avg"}}};
          },
          [](Adam& r) { return describe_adam("Adam", r); },
          [](AdamW& r) {
            Description description = describe_adam("AdamW", r);
            description.numbers.insert(description.numbers.end(),
                                       {{"eta", &r.eta}, {"weight_decay_rate", &r.weight_decay_rate}});
            return description;
          }},
      rule);
}

template <class Rule>
Step adam_step(const Rule& r, double eta, double decay) {
  const AdamStep<false> step{narrow(eta * r.lr), narrow(1 - r.beta1), narrow(1 - r.beta2), narrow(r.eps),
                             narrow(eta * decay)};
  return r.amsgrad ? Step{AdamStep<true>{step.lr, step.take1, step.take2, step.eps, step.decay}} : Step{step};
}

Step step_of(const UpdateRule& rule) {
  return std::visit(
      Overloaded{
          [](const SGD& r) -> Step { return SgdStep{narrow(r.lr)}; },
          [](const MomentumSGD& r) -> Step {
            return MomentumStep{narrow(r.lr), narrow(r.momentum), false};
          },
          [](const NesterovAG& r) -> Step {
            return MomentumStep{narrow(r.lr), narrow(r.momentum), true};
          },
          [](const AdaGrad& r) -> Step {
            return RootSquareStep{narrow(r.lr), 1, 1, 0, narrow(r.eps)};
          },
          [](const RMSprop& r) -> Step {
            const float inside = r.eps_inside_sqrt ? narrow(r.eps) : 0;
            return RootSquareStep{narrow(r.lr), narrow(r.alpha), narrow(1 - r.alpha), inside, narrow(r.eps) - inside};
          },
          [](const Adam& r) { return adam_step(r, 1, 0); },
          [](const AdamW& r) { return adam_step(r, r.eta, r.weight_decay_rate); }},
      rule);
}

float bias_correction(const UpdateRule& rule, std::int64_t t) {
  return std::visit(
      [t](const auto& r) {
        if constexpr (requires { r.beta1; })
          return narrow(std::sqrt(1 - std::pow(r.beta2, t)) / (1 - std::pow(r.beta1, t)));
        return 1.0F;
      },
      rule);
}

void check_number(std::string_view rule, std::string_view name, double value) {
  const bool is_share = name == "alpha" || name.starts_with("beta");
  if (value >= 0 && std::isfinite(value) && (!is_share || value < 1)) return;
  throw ArgumentError{fmt::format("{}: {} is {}, but must be {}.", rule, name, value,
                                  is_share ? "at least 0 and below 1" : "finite and not negative")};
}

}  // namespace

struct Optimizer::State {
  struct Memory {
    std::int64_t updates = 0;
    std::vector<Tensor> tensors{};
  };

  State(UpdateRule given, std::vector<Hook> given_hooks)
      : rule{given}, description{describe(rule)}, hooks{std::move(given_hooks)} {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() = default;

  /// Starts at zero, and follows the weight to another device.
  Memory& memory_of(const NamedWeight& named) {
    const Tensor& data = named.weight.data();
    Memory& memory = memories[named.name];
    while (memory.tensors.size() < description.states.size())
      memory.tensors.push_back(Tensor::zeros(data.shape(), DType::float32, data.stream()));
    for (Tensor& tensor : memory.tensors) {
      if (tensor.shape() != data.shape()) {
        throw ArgumentError{fmt::format("{}: {} had shape {}, and now has {}. Give each model its own optimizer.",
                                        description.name, in_quotes(named.name), to_string(tensor.shape()),
                                        to_string(data.shape()))};
      }
      if (tensor.stream() != data.stream()) tensor = tensor.to(data.stream());
    }
    return memory;
  }

  UpdateRule rule;
  /// Points into `rule`.
  Description description;
  std::vector<Hook> hooks;
  std::int64_t updates = 0;
  std::map<std::string, Memory> memories;
  TensorView clipped_norm;
};

std::shared_ptr<Optimizer::State> Optimizer::make_state(UpdateRule rule, std::vector<Hook> hooks) {
  auto state = std::make_shared<State>(rule, std::move(hooks));
  for (const auto& [name, value] : state->description.numbers) check_number(state->description.name, name, *value);
  for (const Hook& hook : state->hooks) check_hook(hook);
  return state;
}

void Optimizer::update(const Weights& weights) {
  std::vector<Slot> slots;
  std::vector<State::Memory*> memories;
  const NamedWeight* first = nullptr;
  for (const NamedWeight& named : weights) {
    const Tensor& data = named.weight.data();
    const std::optional<TensorView> grad = named.weight.grad();
    if (!grad || std::ranges::count(slots, data.data<float>(), &Slot::data) > 0) continue;
    if (first == nullptr) first = &named;
    if (data.stream() != first->weight.data().stream()) {
      throw ArgumentError{
          fmt::format("{}: {} is on {} and {} on {}, but they must share a stream. Move them with move_to().",
                      state_->description.name, in_quotes(first->name), first->weight.data().device().name(),
                      in_quotes(named.name), data.device().name())};
    }
    State::Memory& memory = *memories.emplace_back(&state_->memory_of(named));
    Slot slot{data.data<float>(),
              grad->data<float>(),
              {},
              data.size(),
              static_cast<int>(slots.size()),
              bias_correction(state_->rule, memory.updates + 1)};
    std::ranges::transform(memory.tensors, slot.state, [](const Tensor& tensor) { return tensor.data<float>(); });
    slots.push_back(slot);
  }
  if (first == nullptr) return;

  const Stream& stream = first->weight.data().stream();
  state_->clipped_norm = run_hooks(state_->hooks, slots, state_->updates++, stream);
  backend_of(stream).step(step_of(state_->rule), slots, guard_of(state_->clipped_norm), stream);
  for (State::Memory* memory : memories) ++memory->updates;
}

std::optional<Value> Optimizer::gradient_norm() const {
  return state_->clipped_norm.size() > 0 ? std::optional<Value>{state_->clipped_norm} : std::nullopt;
}

std::vector<StateTensor> Optimizer::state(const Weights& weights) const {
  std::vector<StateTensor> all;
  for (const NamedWeight& named : weights) {
    const auto memory = state_->memories.find(named.name);
    if (memory == state_->memories.end()) continue;
    for (std::size_t index = 0; const Tensor& tensor : memory->second.tensors)
      all.push_back({named.name, std::string{state_->description.states[index++].second}, tensor});
  }
  return all;
}

Hyperparameters Optimizer::hyperparameters() const {
  Hyperparameters all;
  for (const auto& [name, value] : state_->description.numbers) all.emplace(name, *value);
  return all;
}

void Optimizer::set_hyperparameter(std::string_view name, double value) {
  const Description& description = state_->description;
  for (const auto& [known, field] : description.numbers) {
    if (known != name) continue;
    check_number(description.name, name, value);
    *field = value;
    return;
  }
  throw ArgumentError{fmt::format("{} has no hyperparameter {}.", description.name, in_quotes(name))};
}

void Optimizer::serialize(const Serializer& fields, const Weights& weights) {
  const Description& description = state_->description;
  // Under the rule's name, so that another rule finds its fields missing.
  const Serializer own = fields.child(description.name);
  own("updates", state_->updates);
  for (const auto& [name, value] : description.numbers) own(name, *value);
  if (fields.loading()) state_->memories.clear();

  for (const NamedWeight& named : weights) {
    const Serializer saved = own.child("state").child(named.name);
    if (fields.saving() ? !state_->memories.contains(named.name) : !saved.contains("updates")) continue;
    // Checking changes nothing, so there the weight itself stands in for tensors of its shape.
    State::Memory stand_in{0, std::vector(description.states.size(), named.weight.data())};
    State::Memory& memory = fields.saving() || fields.loading() ? state_->memory_of(named) : stand_in;
    saved("updates", memory.updates);
    for (std::size_t index = 0; index < description.states.size(); ++index)
      saved(description.states[index].first, memory.tensors[index]);
  }
}

}  // namespace spotter::nn
