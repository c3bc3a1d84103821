#pragma once

#include <concepts>
#include <functional>
#include <spotter/runtime/communicator.hpp>
#include <spotter/training/observation.hpp>
#include <utility>

namespace spotter {

/// Means over one batch, under short keys such as "loss".
using Metrics = std::vector<std::pair<std::string, Value>>;

/// Takes the metrics of each batch of an evaluation.
class BatchSink {
 public:
  /// Keeps `take`, and passes each batch on to it.
  template <std::invocable<std::int64_t, const Metrics&> Take>
  BatchSink(Take take, Part part = {}) : take_{std::move(take)}, part_{part} {}

  /// Call it once for each batch. The number of examples is the batch's weight in the means.
  void operator()(std::int64_t examples, const Metrics& metrics) const { take_(examples, metrics); }

  /// The share of the data that this rank is to evaluate. A pass that takes all of it gets the same means, but slower.
  [[nodiscard]] Part part() const { return part_; }

 private:
  std::function<void(std::int64_t, const Metrics&)> take_;
  Part part_;
};

/// One pass over a data set without training, which gives each batch's metrics to the sink.
using Evaluation = std::function<void(const BatchSink& sink)>;

}  // namespace spotter
