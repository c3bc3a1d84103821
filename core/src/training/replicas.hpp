#pragma once

// Collective calls that keep each rank's copy of the model equal.

#include <spotter/runtime/communicator.hpp>
#include <spotter/training/model.hpp>

namespace spotter::detail::training {

/// Gives every rank rank 0's data of each replicated parameter.
void broadcast_weights(Communicator& ranks, const std::vector<Parameter>& parameters);

/// Gives every rank the state of rank 0.
void broadcast_state(Communicator& ranks, SavedState& state);

/// Replaces the gradient of each replicated parameter with the ranks' mean. `share` is this rank's weight in it.
void average_gradients(Communicator& ranks, const std::vector<Parameter>& parameters, double share);

}  // namespace spotter::detail::training
