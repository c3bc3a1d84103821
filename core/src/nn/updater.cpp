#include <algorithm>
#include <spotter/nn/updater.hpp>
#include <spotter/training/summary.hpp>

#include "nn/backend.hpp"
#include "nn/operands.hpp"
#include "support/text.hpp"

namespace spotter::nn {

using namespace detail::nn;

namespace {

std::string qualified(const std::string& owner, const std::string& name) {
  return owner == "main" ? name : owner + "/" + name;
}

template <class Entries>
auto& find_named(Entries& entries, std::string_view name, std::string_view kind) {
  const auto found = std::ranges::find_if(entries, [&](const auto& entry) { return entry.name == name; });
  if (found == entries.end())
    throw ArgumentError{fmt::format("StandardUpdater: there is no {} {}.", kind, in_quotes(name))};
  return *found;
}

template <class Entries>
void expect_new(const Entries& entries, const std::string& name) {
  const bool taken = std::ranges::any_of(entries, [&](const auto& entry) { return entry.name == name; });
  if (!taken && !name.empty() && name.find('/') == std::string::npos) return;
  throw ArgumentError{fmt::format("StandardUpdater: the name {} is empty, taken or has a slash.", in_quotes(name))};
}

}  // namespace

StandardUpdater::StandardUpdater(UpdaterOptions options) : options_{options} {
  if (options.accumulate < 1)
    throw ArgumentError{fmt::format("StandardUpdater: accumulate is {}, but must be at least 1.", options.accumulate)};
  if (!(options.loss_scale > 0 && std::isfinite(options.loss_scale))) {
    throw ArgumentError{
        fmt::format("StandardUpdater: the loss scale is {}, but must be finite and positive.", options.loss_scale)};
  }
}

StandardUpdater::StandardUpdater(Sequential model, Optimizer optimizer, Iterator batches, LossFunction loss,
                                 UpdaterOptions options)
    : StandardUpdater{options} {
  if (!loss) throw ArgumentError{"StandardUpdater: the loss function is empty."};
  loss_ = std::move(loss);
  add("main", std::move(model), std::move(optimizer));
  add("main", std::move(batches));
}

void StandardUpdater::add(std::string name, Sequential model, Optimizer optimizer) {
  expect_new(trainees_, name);
  trainees_.push_back({std::move(name), std::move(model), std::move(optimizer)});
}

void StandardUpdater::add(std::string name, Iterator batches) {
  expect_new(sources_, name);
  if (!batches.options().repeat.value_or(true)) {
    throw ArgumentError{fmt::format("StandardUpdater: the iterator {} must repeat. The trainer's length ends the run.",
                                    in_quotes(name))};
  }
  sources_.push_back({std::move(name), std::move(batches)});
}

Sequential& StandardUpdater::model(std::string_view name) { return find_named(trainees_, name, "model").model; }
Optimizer& StandardUpdater::optimizer(std::string_view name) {
  return find_named(trainees_, name, "optimizer").optimizer;
}
Iterator& StandardUpdater::iterator(std::string_view name) { return find_named(sources_, name, "iterator").batches; }

void StandardUpdater::update(Context& context) {
  for (Trainee& trainee : trainees_) trainee.model.clear_grads();
  Metrics metrics = compute_gradients(context);
  if (options_.accumulate > 1) {
    std::map<std::string, Summary> summaries;
    for (std::int64_t batch = 0; batch < options_.accumulate; ++batch) {
      if (batch > 0) metrics = compute_gradients(context);
      for (const auto& [key, value] : metrics) summaries[key].add(value);
      // The loop asks only for the last batch's taps.
      if (batch + 1 == options_.accumulate || !context.tapping()) continue;
      for (const Tap& tap : taps()) context.tap(tap.name, tap.tensor, tap.options);
    }
    metrics.clear();
    for (const auto& [key, summary] : summaries) metrics.emplace_back(key, summary.mean());
  }
  const auto examples = static_cast<double>(context.progress().examples - context.previous().examples);
  for (auto& [key, value] : metrics) context.report(key, std::move(value), {.weight = examples});

  const std::vector<Weights> owned = owned_weights();
  for (std::size_t index = 0; options_.loss_scale != 1 && index < owned.size(); ++index) {
    for (const NamedWeight& named : owned[index]) {
      const std::optional<TensorView> grad = named.weight.grad();
      if (grad)
        run_each(Scale{grad->data<float>(), grad->data<float>(), static_cast<float>(1 / options_.loss_scale)},
                 grad->size(), grad->stream());
    }
  }
  if (!context.before_update()) return;
  for (std::size_t index = 0; index < owned.size(); ++index) trainees_[index].optimizer.update(owned[index]);
}

Metrics StandardUpdater::compute_gradients(Context& context) {
  if (!loss_)
    throw ArgumentError{"StandardUpdater: there is no loss function. Override compute_gradients() or update()."};
  const Batch batch = next_batch(context);
  Loss loss = loss_(model().forward(batch.x), batch.t);
  model().backward(scaled_gradient(loss));
  return std::move(loss.metrics);
}

Batch StandardUpdater::next_batch(Context& context, std::string_view name) {
  const Part part = context.communicator().part();
  if (iterator(name).batch_size() < part.count) {
    throw ArgumentError{fmt::format("StandardUpdater: a batch of {} cannot be shared among {} ranks. Use a larger one.",
                                    iterator(name).batch_size(), part.count)};
  }
  for (Trainee& trainee : trainees_) trainee.model.set_rank(part.index);
  const Batch batch = iterator(name).next(part).value();
  if (name == "main") context.count_examples(batch.size());
  return batch.to(stream());
}

TensorView StandardUpdater::scaled_gradient(const Loss& loss) const {
  const auto factor = static_cast<float>(options_.loss_scale / static_cast<double>(options_.accumulate));
  if (factor == 1) return loss.gradient;
  Tensor scaled = loss.gradient.clone();
  run_each(Scale{scaled.data<float>(), scaled.data<float>(), factor}, scaled.size(), scaled.stream());
  return scaled;
}

std::vector<Weights> StandardUpdater::owned_weights() const {
  std::vector<Weights> owned;
  for (const Trainee& trainee : trainees_) {
    Weights own = trainee.model.weights();
    for (const Weights& earlier : owned) {
      std::erase_if(own, [&](const NamedWeight& named) {
        return std::ranges::count(earlier, named.weight, &NamedWeight::weight) > 0;
      });
    }
    owned.push_back(std::move(own));
  }
  return owned;
}

std::int64_t StandardUpdater::epoch_size() const {
  const auto main = std::ranges::find(sources_, "main", &Source::name);
  return main != sources_.end() ? main->batches.dataset().size() : 0;
}

Stream StandardUpdater::stream() const { return trainees_.empty() ? Stream{} : trainees_.front().model.stream(); }

std::vector<Parameter> StandardUpdater::parameters() const {
  const std::vector<Weights> owned = owned_weights();
  std::vector<Parameter> all;
  for (std::size_t index = 0; index < owned.size(); ++index) {
    for (const auto& [name, weight] : owned[index])
      all.push_back({qualified(trainees_[index].name, name), weight.data(), weight.grad(), !weight.frozen()});
  }
  return all;
}

Hyperparameters StandardUpdater::hyperparameters() const {
  Hyperparameters all;
  for (const Trainee& trainee : trainees_) {
    for (const auto& [name, value] : trainee.optimizer.hyperparameters())
      all.emplace(qualified(trainee.name, name), value);
  }
  return all;
}

void StandardUpdater::set_hyperparameter(std::string_view name, double value) {
  const std::size_t slash = name.find('/');
  if (slash == std::string_view::npos) return optimizer().set_hyperparameter(name, value);
  optimizer(name.substr(0, slash)).set_hyperparameter(name.substr(slash + 1), value);
}

std::vector<LayerOutline> StandardUpdater::outline() const {
  std::vector<LayerOutline> all;
  for (const Trainee& trainee : trainees_) {
    for (LayerOutline& layer : trainee.model.outline()) {
      layer.name = qualified(trainee.name, layer.name);
      for (std::string& name : layer.parameters) name = qualified(trainee.name, name);
      for (std::string& name : layer.inputs) name = qualified(trainee.name, name);
      all.push_back(std::move(layer));
    }
  }
  return all;
}

std::vector<Tap> StandardUpdater::taps() const {
  std::vector<Tap> all;
  for (const Trainee& trainee : trainees_) {
    for (Tap& tap : trainee.model.taps()) {
      tap.name = qualified(trainee.name, tap.name);
      if (tap.options.grad) tap.options.loss_scale = options_.loss_scale / static_cast<double>(options_.accumulate);
      all.push_back(std::move(tap));
    }
  }
  return all;
}

std::vector<StateTensor> StandardUpdater::optimizer_state() const {
  const std::vector<Weights> owned = owned_weights();
  std::vector<StateTensor> all;
  for (std::size_t index = 0; index < owned.size(); ++index) {
    for (StateTensor& state : trainees_[index].optimizer.state(owned[index])) {
      state.parameter = qualified(trainees_[index].name, state.parameter);
      all.push_back(std::move(state));
    }
  }
  return all;
}

void StandardUpdater::serialize(const Serializer& fields) {
  const std::vector<Weights> owned = owned_weights();
  for (std::size_t index = 0; index < owned.size(); ++index) {
    Trainee& trainee = trainees_[index];
    const Serializer model = fields.child("networks").child(trainee.name);
    trainee.model.serialize(model);
    const Serializer optimizer = fields.child("optimizers").child(trainee.name);
    trainee.optimizer.serialize(optimizer, owned[index]);
  }
  for (Source& source : sources_) {
    const Serializer iterator = fields.child("iterators").child(source.name);
    source.batches.serialize(iterator);
  }
}

}  // namespace spotter::nn
