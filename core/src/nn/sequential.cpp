#include <algorithm>
#include <spotter/nn/sequential.hpp>

#include "nn/operands.hpp"
#include "support/text.hpp"

namespace spotter::nn {

using namespace detail::nn;

namespace {

constexpr Roles input_roles{"the input is", "the weights are", "input.to(model.device())"};

bool is_trained(const Layer& layer) {
  return std::ranges::any_of(layer.weights(), [](const NamedWeight& named) { return !named.weight.frozen(); });
}

}  // namespace

struct Sequential::State {
  struct Entry {
    std::string name;
    std::shared_ptr<Layer> layer;
    /// Of one example, once there has been a pass.
    std::optional<Shape> output{};
  };

  /// The input, followed by each layer's output.
  std::vector<TensorView> run(const TensorView& input, bool training) {
    const auto first = [&] { return entries.empty() ? "Sequential" : entries.front().layer->label(); };
    std::vector<TensorView> values{operand(input, DType::float32, stream, input_roles, first)};
    if (input.shape().rank() == 0)
      throw ArgumentError{first() + ": the input is a scalar, but needs a row for each example."};
    for (const auto& [name, weight] : weights) {
      if (weight.data().stream() == stream) continue;
      throw ArgumentError{fmt::format(
          "Sequential: the weight {} is on {}, and not on the model's stream on {}. Move it with model.move_to().",
          in_quotes(name), weight.data().device().name(), stream.device().name())};
    }
    values.reserve(entries.size() + 1);
    for (Entry& entry : entries) {
      values.push_back(from_layer(entry.layer->forward({values.back(), training, random}), *entry.layer));
      const Shape& shape = values.back().shape();
      if (shape.rank() == 0)
        throw ArgumentError{entry.layer->label() + ": the output is a scalar, but needs a row for each example."};
      entry.output.emplace(std::span{shape.begin() + 1, shape.end()});
    }
    return values;
  }

  [[nodiscard]] TensorView from_layer(const TensorView& result, const Layer& layer) const {
    return operand(result, DType::float32, stream, {"its result is", "the model is", "result.to(input.stream())"},
                   [&] { return layer.label(); });
  }

  Stream stream;
  Random random;
  std::vector<Entry> entries{};
  Weights weights{};
  std::vector<TensorView> last_pass{};
  /// Of the last pass's outputs, from the last layer's backwards.
  std::vector<TensorView> last_gradients{};
};

Sequential::Sequential(Stream stream, SequentialOptions options)
    : state_{std::make_shared<State>(State{std::move(stream), Random{options.seed}})} {}

void Sequential::add(std::string name, std::shared_ptr<Layer> layer) {
  if (!layer) throw ArgumentError{fmt::format("Sequential: the layer {} is null.", in_quotes(name))};
  if (name.empty() || std::ranges::count(state_->entries, name, &State::Entry::name) > 0) {
    throw ArgumentError{
        fmt::format("Sequential: the name {} is empty or taken. Give each layer its own.", in_quotes(name))};
  }
  if (layer->name_.empty()) {
    layer->initialize(state_->stream, state_->random);
    layer->name_ = name;
  }
  Weights all = state_->weights;
  for (const auto& [own_name, weight] : layer->weights()) {
    if (std::ranges::count(all, weight, &NamedWeight::weight) > 0) continue;
    std::string full = fmt::format("{}/{}", name, own_name);
    if (std::ranges::count(all, full, &NamedWeight::name) > 0) {
      throw ArgumentError{fmt::format("Sequential: two weights would be called {}. Rename a layer.", in_quotes(full))};
    }
    weight.move_to(state_->stream);
    all.push_back({std::move(full), weight});
  }
  state_->weights = std::move(all);
  state_->entries.push_back({std::move(name), std::move(layer)});
  state_->last_pass.clear();
}

TensorView Sequential::forward(const TensorView& input) {
  state_->last_pass.clear();
  state_->last_gradients.clear();
  state_->last_pass = state_->run(input, true);
  return state_->last_pass.back();
}

TensorView Sequential::predict(const TensorView& input) const { return state_->run(input, false).back(); }

std::map<std::string, TensorView> Sequential::predict_layers(const TensorView& input) const {
  const std::vector<TensorView> values = state_->run(input, false);
  std::map<std::string, TensorView> outputs;
  for (std::size_t index = 1; index < values.size(); ++index)
    outputs.emplace(state_->entries[index - 1].name, values[index]);
  return outputs;
}

TensorView Sequential::backward(const TensorView& gradient, BackwardOptions options) {
  const std::vector<TensorView>& values = state_->last_pass;
  if (values.empty()) throw ArgumentError{"backward: there is no pass to go back through. Call forward() first."};
  TensorView flowing =
      operand(gradient, DType::float32, state_->stream,
              {"the gradient is", "the weights are", "gradient.to(model.device())"}, [] { return "backward"; });

  const auto& entries = state_->entries;
  state_->last_gradients.clear();
  std::size_t last = 0;
  while (!options.input_gradient && last < entries.size() && !is_trained(*entries[last].layer)) ++last;
  for (std::size_t index = entries.size(); index-- > last;) {
    Layer& layer = *entries[index].layer;
    if (flowing.shape() != values[index + 1].shape()) {
      throw ArgumentError{fmt::format("{}: the gradient has shape {}, but the output had {}.", layer.label(),
                                      to_string(flowing.shape()), to_string(values[index + 1].shape()))};
    }
    state_->last_gradients.push_back(flowing);
    const bool goes_on = index > last || options.input_gradient;
    flowing = layer.backward({values[index], values[index + 1], flowing, goes_on, options.weight_gradients});
    if (goes_on) flowing = state_->from_layer(flowing, layer);
  }
  return options.input_gradient ? flowing : TensorView{};
}

Weights Sequential::weights() const { return state_->weights; }

Weight Sequential::weight(std::string_view name) const {
  for (const State::Entry& entry : state_->entries) {
    for (const auto& [own_name, weight] : entry.layer->weights()) {
      if (fmt::format("{}/{}", entry.name, own_name) == name) return weight;
    }
  }
  throw ArgumentError{fmt::format("Sequential: there is no weight {}. Names look like \"LAYER/W\".", in_quotes(name))};
}

void Sequential::clear_grads() {
  for (const NamedWeight& named : state_->weights) named.weight.clear_grad();
}

void Sequential::move_to(const Stream& stream) {
  for (const NamedWeight& named : state_->weights) named.weight.move_to(stream);
  state_->stream = stream;
  state_->last_pass.clear();
}

void Sequential::set_rank(int rank) { state_->random.set_rank(rank); }

Stream Sequential::stream() const { return state_->stream; }

std::vector<Parameter> Sequential::parameters() const {
  std::vector<Parameter> all;
  all.reserve(state_->weights.size());
  for (const auto& [name, weight] : state_->weights)
    all.push_back({name, weight.data(), weight.grad(), !weight.frozen()});
  return all;
}

std::vector<LayerOutline> Sequential::outline() const {
  std::vector<LayerOutline> layers;
  for (const State::Entry& entry : state_->entries) {
    LayerOutline outline{entry.name, entry.layer->type(), entry.output};
    for (const NamedWeight& own : entry.layer->weights()) {
      const auto known = std::ranges::find(state_->weights, own.weight, &NamedWeight::weight);
      if (known != state_->weights.end()) outline.parameters.push_back(known->name);
    }
    if (!layers.empty()) outline.inputs = {layers.back().name};
    layers.push_back(std::move(outline));
  }
  return layers;
}

std::vector<Tap> Sequential::taps() const {
  const auto& entries = state_->entries;
  const std::vector<TensorView>& values = state_->last_pass;
  std::vector<Tap> all;
  if (values.empty()) return all;
  if (std::ranges::count(entries, "input", &State::Entry::name) == 0) all.push_back({"input", values[0]});
  for (std::size_t index = 0; index < entries.size(); ++index) {
    all.push_back({entries[index].name, values[index + 1], {.activation = entries[index].layer->activation()}});
  }
  for (auto entry = entries.rbegin(); const TensorView& gradient : state_->last_gradients) {
    all.push_back({entry++->name, gradient, {.grad = true}});
  }
  return all;
}

void Sequential::serialize(const Serializer& fields) {
  for (const auto& [name, weight] : state_->weights) fields.child("weights")(name, weight.data());
  for (const State::Entry& entry : state_->entries) {
    const Serializer own = fields.child("layers").child(entry.name);
    entry.layer->serialize(own);
  }
  const Serializer random = fields.child("random");
  state_->random.serialize(random);
}

}  // namespace spotter::nn
