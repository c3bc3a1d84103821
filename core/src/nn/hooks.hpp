#pragma once

#include <spotter/nn/optimizer.hpp>

#include "nn/backend.hpp"

namespace spotter::detail::nn {

using namespace spotter::nn;

/// Throws ArgumentError for a value out of range.
void check_hook(const Hook& hook);

/// Runs the hooks over the weights, after `updates` earlier updates. Returns the norm that the last GradientClipping
/// or NonFiniteGuard found, as a float64 scalar on the stream, or an empty tensor.
TensorView run_hooks(const std::vector<Hook>& hooks, std::span<const Slot> weights, std::int64_t updates,
                     const Stream& stream);

/// The guard for steps that follow clipping, given what run_hooks() returned.
inline const double* guard_of(const TensorView& norm) { return static_cast<const double*>(norm.data()); }

}  // namespace spotter::detail::nn
