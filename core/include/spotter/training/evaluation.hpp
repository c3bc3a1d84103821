#pragma once

#include <functional>
#include <spotter/training/observation.hpp>

namespace spotter {

/// Takes the metrics of one batch, each a mean over its `examples`, under short keys such as "loss".
using BatchSink = std::function<void(std::int64_t examples, const std::vector<std::pair<std::string, Value>>& metrics)>;

/// One pass over a data set without training, which gives each batch's metrics to the sink.
using Evaluation = std::function<void(const BatchSink& sink)>;

}  // namespace spotter
