#pragma once

#include <torch/optim/optimizer.h>
#include <torch/types.h>

#include <spotter/interop/libtorch/tensors.hpp>
#include <spotter/training/extension.hpp>
#include <unordered_set>

namespace spotter::libtorch {

/// Scales an optimizer's gradients down to a joint L2 norm of at most `threshold`, at Context::before_update(), after
/// other extensions have seen them. Reports the norm before clipping as "clipping/norm". It does not wait for a GPU.
/// A norm that is not finite scales nothing.
class GradientClipping final : public Extension {
 public:
  /// The optimizer must outlive the run.
  GradientClipping(torch::optim::Optimizer& optimizer, double threshold)
      : optimizer_{&optimizer}, threshold_{threshold} {
    if (!(threshold > 0)) throw ArgumentError{"GradientClipping: the threshold must be positive."};
  }

  [[nodiscard]] ExtensionOptions defaults() const override { return {.name = "clipping", .priority = 0}; }

  void before_update(Context& context) override try {
    ever_marked_ = true;
    if (!context.due()) return;
    const at::NoGradGuard no_gradients;
    std::vector<at::Tensor> gradients;
    std::vector<at::Tensor> norms;
    // A module lists a tied weight once for each of its names.
    std::unordered_set<const void*> seen;
    for (const auto& group : optimizer_->param_groups()) {
      for (const at::Tensor& parameter : group.params()) {
        if (!parameter.grad().defined() || !seen.insert(parameter.grad().unsafeGetTensorImpl()).second) continue;
        const at::Tensor& gradient = gradients.emplace_back(parameter.grad());
        const at::Tensor values = gradient.is_sparse() ? gradient.coalesce().values() : gradient;
        const at::ScalarType wide = at::promote_types(values.scalar_type(), at::kFloat);
        norms.push_back(at::linalg_vector_norm(values, 2, {}, false, wide).to(gradients[0].device(), at::kDouble));
      }
    }
    if (gradients.empty()) return;
    const at::Tensor norm = at::linalg_vector_norm(at::stack(norms));
    const at::Tensor factor = at::where(norm.isfinite(), (threshold_ / norm).clamp_max(1), 1);
    for (const at::Tensor& gradient : gradients) gradient.mul_(factor.to(gradient.device()));
    context.report("norm", view(norm));
  } catch (const c10::Error& error) {
    detail::interop::rethrow_as_own("GradientClipping", error);
  }

  void run(Context& /*context*/) override {
    if (ever_marked_) return;
    throw ArgumentError{"GradientClipping: the step must call context.before_update() before optimizer.step()."};
  }

 private:
  torch::optim::Optimizer* optimizer_;
  double threshold_;
  bool ever_marked_ = false;
};

}  // namespace spotter::libtorch
