#include "nn/hooks.hpp"

#include <fmt/format.h>

#include <spotter/runtime/error.hpp>

#include "nn/overloaded.hpp"

namespace spotter::detail::nn {
namespace {

/// The Norms of each weight and then of all, as rows.
Tensor measure_norms(std::span<const Slot> weights, const Stream& stream) {
  const std::int64_t count = std::ssize(weights);
  const Tensor squares = Tensor::empty({count * square_parts, 2}, DType::float64, stream);
  Tensor norms = Tensor::empty({count + 1, 2}, DType::float64, stream);
  backend_of(stream).sum_squares(static_cast<Norms*>(squares.data()), weights, stream);
  run_each(FinishNorms{static_cast<Norms*>(norms.data()), static_cast<Norms*>(squares.data()), count}, 1, stream);
  return norms;
}

void expect(bool holds, std::string_view hook, std::string_view rule) {
  if (!holds) throw ArgumentError{fmt::format("{}: {}.", hook, rule)};
}

}  // namespace

void check_hook(const Hook& hook) {
  std::visit(
      Overloaded{
          [](WeightDecay h) { expect(std::isfinite(h.rate), "WeightDecay", "the rate must be finite"); },
          [](Lasso h) { expect(std::isfinite(h.rate), "Lasso", "the rate must be finite"); },
          [](GradientClipping h) { expect(h.threshold > 0, "GradientClipping", "the threshold must be positive"); },
          [](GradientHardClipping h) {
            expect(h.lower <= h.upper, "GradientHardClipping", "lower must not exceed upper");
          },
          [](GradientNoise h) { expect(h.eta >= 0, "GradientNoise", "eta must not be negative"); },
          [](GradientLARS h) {
            expect(h.threshold >= 0 && h.weight_decay >= 0 && h.eps >= 0, "GradientLARS", "no value may be negative");
          },
          [](NonFiniteGuard) {},
      },
      hook);
}

TensorView run_hooks(const std::vector<Hook>& hooks, std::span<const Slot> weights, std::int64_t updates,
                     const Stream& stream) {
  TensorView clipped_norm;
  Tensor norms;
  const auto measure_guard = [&] {
    norms = measure_norms(weights, stream);
    clipped_norm = norms.reshape({norms.size()}).rows(norms.size() - 1, norms.size()).reshape({});
  };
  const Overloaded step_of{
      [](WeightDecay h) -> Step {
        return DecayStep{narrow(h.rate), false};
      },
      [](Lasso h) -> Step {
        return DecayStep{narrow(h.rate), true};
      },
      [](GradientHardClipping h) -> Step {
        return ClampStep{narrow(h.lower), narrow(h.upper)};
      },
      [&](GradientClipping h) -> Step {
        measure_guard();
        return ClipStep{guard_of(clipped_norm), h.threshold};
      },
      [&](GradientNoise h) -> Step {
        return NoiseStep{random_key(h.seed, Purpose::noise, updates), std::sqrt(h.eta / std::pow(1 + updates, 0.55))};
      },
      [&](GradientLARS h) -> Step {
        norms = measure_norms(weights, stream);
        return LarsStep{static_cast<const Norms*>(norms.data()), h.threshold, h.weight_decay, h.eps};
      },
      [&](NonFiniteGuard) -> std::optional<Step> {
        measure_guard();
        return std::nullopt;
      },
  };
  for (const Hook& hook : hooks) {
    const auto step = std::visit<std::optional<Step>>(step_of, hook);
    if (step) backend_of(stream).step(*step, weights, guard_of(clipped_norm), stream);
  }
  return clipped_norm;
}

}  // namespace spotter::detail::nn
