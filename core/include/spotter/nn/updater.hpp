#pragma once

#include <deque>
#include <spotter/nn/dataset.hpp>
#include <spotter/nn/loss.hpp>
#include <spotter/nn/optimizer.hpp>
#include <spotter/nn/sequential.hpp>
#include <spotter/training/context.hpp>

namespace spotter::nn {

/// How a StandardUpdater makes one iteration's gradient.
struct UpdaterOptions {
  /// Batches in one iteration. Their gradients and metrics are averaged.
  std::int64_t accumulate = 1;
  /// Multiplies the loss for the backward pass. It is undone before any extension or hook sees a gradient.
  double loss_scale = 1;
};

/// Trains models, each with its optimizer, from iterators. All go by name, and a lone one is "main"; parameters and
/// hyperparameters of the others start with their name. A weight that models share belongs to the first of them.
///
/// For several models, derive from it, add() them, and override compute_gradients(), or the whole of update().
class SPOTTER_API StandardUpdater : public Updater {
 public:
  /// Trains one model, under the name "main". Throws ArgumentError for an option out of range or an empty loss
  /// function.
  StandardUpdater(Sequential model, Optimizer optimizer, Iterator batches, LossFunction loss,
                  UpdaterOptions options = {});

  /// Clears the gradients, computes new ones, reports the metrics and runs every optimizer. Does not block.
  void update(Context& context) override;

  /// The model that was added under this name. Throws ArgumentError for an unknown one.
  [[nodiscard]] Sequential& model(std::string_view name = "main");
  /// That model's optimizer. Throws ArgumentError for an unknown name.
  [[nodiscard]] Optimizer& optimizer(std::string_view name = "main");
  /// The iterator that was added under this name. Throws ArgumentError for an unknown one.
  [[nodiscard]] Iterator& iterator(std::string_view name = "main");

  /// That of the iterator "main"; 0 if there is none.
  [[nodiscard]] std::int64_t epoch_size() const override;
  [[nodiscard]] Stream stream() const override;
  [[nodiscard]] std::vector<Parameter> parameters() const override;
  [[nodiscard]] Hyperparameters hyperparameters() const override;
  void set_hyperparameter(std::string_view name, double value) override;
  [[nodiscard]] std::vector<LayerOutline> outline() const override;
  [[nodiscard]] std::vector<Tap> taps() const override;
  [[nodiscard]] std::vector<StateTensor> optimizer_state() const override;
  void serialize(const Serializer& fields) override;

 protected:
  /// For a derived class, which then calls add() for each of its models and iterators.
  explicit StandardUpdater(UpdaterOptions options = {});

  /// Adds a model to train. Throws ArgumentError if the name is taken.
  void add(std::string name, Sequential model, Optimizer optimizer);

  /// The iterator must repeat.
  void add(std::string name, Iterator batches);

  /// The forward and backward passes of one batch. Returns the metrics to report.
  virtual Metrics compute_gradients(Context& context);

  /// This rank's part of an iterator's next batch, moved to stream(). Those of "main" count as the run's examples.
  Batch next_batch(Context& context, std::string_view name = "main");

  /// What compute_gradients() passes to backward() for a loss: its gradient, under the loss scale and accumulation.
  [[nodiscard]] TensorView scaled_gradient(const Loss& loss) const;

 private:
  struct Trainee {
    std::string name;
    Sequential model;
    Optimizer optimizer;
  };
  struct Source {
    std::string name;
    Iterator batches;
  };

  /// For each trainee, the weights that no earlier one has.
  [[nodiscard]] std::vector<Weights> owned_weights() const;

  UpdaterOptions options_;
  LossFunction loss_;
  std::deque<Trainee> trainees_;
  std::deque<Source> sources_;
};

}  // namespace spotter::nn
