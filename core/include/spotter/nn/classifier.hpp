#pragma once

#include <memory>
#include <spotter/nn/inference.hpp>
#include <spotter/nn/updater.hpp>

namespace spotter::nn {

/// Trains a model on softmax cross-entropy, reporting "main/loss" and "main/accuracy". Checks the shape of the data
/// and every label against the model at once, which blocks; the steps do not.
SPOTTER_API std::shared_ptr<StandardUpdater> classifier(Sequential model, Optimizer optimizer, Iterator batches,
                                                        UpdaterOptions options = {});

/// One pass over the data, in order, with the "loss" and "accuracy" of a classifier. Checks the data as classifier()
/// does, and refuses an iterator that was told to repeat.
SPOTTER_API Evaluation evaluation(Sequential model, const Iterator& batches);

}  // namespace spotter::nn
