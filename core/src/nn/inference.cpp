#include <spotter/nn/inference.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/stopwatch.hpp>
#include <spotter/training/summary.hpp>

#include "support/text.hpp"

namespace spotter::nn {
namespace {

class Pass {
 public:
  Pass(Sequential model, const Iterator& batches)
      : model_{std::move(model)},
        start_{batches.dataset().batches(batches.batch_size(), {.shuffle = false, .repeat = false})} {
    if (batches.options().repeat.value_or(false))
      throw ArgumentError{"Evaluating: the iterator repeats, so a pass would never end. Leave `repeat` unset."};
  }

  [[nodiscard]] Batch first() const { return Iterator{start_}.next().value().to(model_.stream()); }

  /// Calls `visit(model, batch)` with each batch on the model's stream.
  template <class Visit>
  void each(Visit visit, Part part = {}) const {
    Iterator rest = start_;
    while (const std::optional<Batch> next = rest.next(part)) {
      if (next->size() > 0) visit(model_, next->to(model_.stream()));
    }
  }

 private:
  Sequential model_;
  Iterator start_;
};

}  // namespace

Evaluation evaluation(Sequential model, const Iterator& batches, LossFunction loss) {
  if (!loss) throw ArgumentError{"evaluation: the loss function is empty."};
  return [pass = Pass{std::move(model), batches}, loss = std::move(loss)](const BatchSink& sink) {
    pass.each([&](const Sequential& network,
                  const Batch& batch) { sink(batch.size(), loss(network.predict(batch.x), batch.t).metrics); },
              sink.part());
  };
}

Inference infer(const Sequential& model, const Iterator& batches, InferenceOptions options) {
  const Pass pass{model, batches};
  const std::map<std::string, TensorView> warm_up = model.predict_layers(pass.first().x);
  if (warm_up.empty()) throw ArgumentError{"infer: the model has no layers."};
  if (options.outputs.empty()) options.outputs = {model.outline().back().name};

  Inference result;
  for (const std::string& name : options.outputs) {
    if (!warm_up.contains(name)) throw ArgumentError{fmt::format("infer: the model has no layer {}.", in_quotes(name))};
    Shape shape = warm_up.at(name).shape();
    shape[0] = batches.dataset().size();
    result.outputs.emplace(name, Tensor::empty(shape));
  }

  Summary seconds;
  std::int64_t done = 0;
  pass.each([&](const Sequential& network, const Batch& batch) {
    const Stopwatch watch{network.stream()};
    const std::map<std::string, TensorView> outputs = network.predict_layers(batch.x);
    seconds.add(watch.seconds());
    for (const auto& [name, all] : result.outputs) all.rows(done, done + batch.size()).copy_from(outputs.at(name));
    done += batch.size();
  });
  result.inference_time = seconds.sum().item();
  return result;
}

}  // namespace spotter::nn
