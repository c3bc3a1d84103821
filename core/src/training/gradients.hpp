#pragma once

#include <spotter/runtime/communicator.hpp>
#include <spotter/training/model.hpp>

namespace spotter::detail {

/// Replaces the gradient of each replicated parameter with the ranks' mean, weighted by their examples. A collective
/// call.
void average_gradients(Communicator& ranks, const std::vector<Parameter>& parameters, std::int64_t own_examples,
                       std::int64_t all_examples);

}  // namespace spotter::detail
