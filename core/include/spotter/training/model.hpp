#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <spotter/runtime/tensor.hpp>
#include <spotter/training/serializer.hpp>
#include <spotter/training/tap.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spotter {

class Context;

/// One trained tensor. `grad` is absent while it is frozen, unused or not yet computed.
struct Parameter {
  /// Its label in reports, such as "l1/W". It must be unique in the model.
  std::string name{};
  /// The weights, in the model's own memory.
  TensorView data{};
  /// The gradient, with the shape of `data`.
  std::optional<TensorView> grad{};
  /// False for what is not meant to learn, such as a frozen weight or a running mean.
  bool trained = true;
  /// In a job of several ranks: each has its own piece. It is then not broadcast, and its gradient not averaged.
  bool sharded = false;
  /// For a `data` or `grad` that is only a copy, as of a sparse tensor: called after Spotter has written to either.
  std::function<void()> write_back{};
  /// For a sharded one. Without it, the ranks' pieces follow each other along the first dimension.
  std::optional<Placement> placement{};
  /// In a step with several optimizers: its own has already changed it, so samples from before that are kept.
  bool updated = false;
};

/// One tensor that an optimizer keeps for a parameter. It is sharded as the parameter is.
struct StateTensor {
  /// The Parameter::name that it belongs to.
  std::string parameter{};
  /// As PyTorch names it: "exp_avg" and "exp_avg_sq" for Adam's moments, "momentum_buffer" for SGD's.
  std::string name{};
  /// In the optimizer's own memory, with the parameter's shape.
  TensorView values{};
};

/// By name, such as "lr". Those of an optimizer other than "main" start with its name: "generator/lr".
using Hyperparameters = std::map<std::string, double, std::less<>>;

/// One layer of a model's outline.
struct LayerOutline {
  /// Such as "l1". Other layers name it in their `inputs`.
  std::string name{};
  /// Such as "Linear".
  std::string type{};
  /// The shape of one example's output, where it is known.
  std::optional<Shape> output{};
  /// The layer's parameters, by their names in Model::parameters().
  std::vector<std::string> parameters{};
  /// The layers that feed this one.
  std::vector<std::string> inputs{};
};

/// What extensions can know about the thing being trained, optimizer included. Only parameters() is required.
class SPOTTER_API Model {
 public:
  virtual ~Model() = default;

  /// Asked afresh each time, so tensors may be replaced between steps. Names are unique.
  [[nodiscard]] virtual std::vector<Parameter> parameters() const = 0;

  /// The stream of the training work; by default that of the first parameter.
  [[nodiscard]] virtual Stream stream() const;

  /// The numbers that schedules can read and set, such as "lr". By default there are none.
  [[nodiscard]] virtual Hyperparameters hyperparameters() const { return {}; }

  /// Takes effect at the next update. Throws ArgumentError for a name that hyperparameters() lacks.
  virtual void set_hyperparameter(std::string_view name, double value);

  /// The layers and their connections, for DumpGraph. By default there are none.
  [[nodiscard]] virtual std::vector<LayerOutline> outline() const { return {}; }

  /// The layers' outputs and their gradients in this step, in the order of computation. It is asked only in steps where
  /// an extension wants them. A model that does not keep them calls Context::tap instead.
  [[nodiscard]] virtual std::vector<Tap> taps() const { return {}; }

  /// The optimizer's tensors that have the shape of their parameter. It is asked only if an extension wants them.
  [[nodiscard]] virtual std::vector<StateTensor> optimizer_state() const { return {}; }

  /// Everything that a resume needs; by default the parameters' data.
  virtual void serialize(const Serializer& fields);
};

/// A model that can take its own training steps, for a Trainer to drive.
class SPOTTER_API Updater : public Model {
 public:
  /// One step: take a batch and call `context.count_examples`, compute gradients, report the loss, and change the
  /// weights if `context.before_update()` says to.
  virtual void update(Context& context) = 0;

  /// Examples in one epoch; 0 if the run has no epochs.
  [[nodiscard]] virtual std::int64_t epoch_size() const { return 0; }

  /// Called once at the end, after the extensions' finalize, also after an error.
  virtual void finalize() {}
};

}  // namespace spotter
