#include <spotter/nn/weight.hpp>
#include <utility>

#include "nn/backend.hpp"
#include "nn/gradient_target.hpp"
#include "nn/operands.hpp"

namespace spotter::nn {

using namespace detail::nn;

struct Weight::State {
  Tensor data;
  Tensor grad{};
  bool has_grad = false;
  bool frozen = false;
};

Weight::Weight(Tensor data) : state_{std::make_shared<State>(State{std::move(data)})} {
  if (state_->data.dtype() != DType::float32 || state_->data.size() == 0) {
    throw ArgumentError{fmt::format("Weight: the data is {} {}, but must be float32 and not empty.",
                                    name_of(state_->data.dtype()), to_string(state_->data.shape()))};
  }
}

const Tensor& Weight::data() const { return state_->data; }

std::optional<TensorView> Weight::grad() const {
  return state_->has_grad ? std::optional<TensorView>{state_->grad} : std::nullopt;
}

void Weight::add_grad(const TensorView& gradient) const {
  const TensorView values =
      operand(gradient, DType::float32, data().stream(),
              {"the gradient is", "the weight is", "gradient.to(weight.data().device())"}, [] { return "add_grad"; });
  if (values.shape() != data().shape()) {
    throw ArgumentError{fmt::format("add_grad: the gradient has shape {} but the weight {}.", to_string(values.shape()),
                                    to_string(data().shape()))};
  }
  if (frozen()) return;
  if (const GradientTarget target{*this}; target.accumulate()) {
    run_each(Accumulate{target.values(), values.data<float>()}, values.size(), values.stream());
  } else {
    state_->grad.copy_from(values);
  }
}

void Weight::clear_grad() const { state_->has_grad = false; }

void Weight::freeze(bool frozen) const {
  state_->frozen = frozen;
  if (frozen) clear_grad();
}

bool Weight::frozen() const { return state_->frozen; }

void Weight::move_to(const Stream& stream) const {
  Tensor grad = state_->has_grad ? state_->grad.to(stream) : Tensor{};
  state_->data = state_->data.to(stream);
  state_->grad = std::move(grad);
}

}  // namespace spotter::nn

spotter::detail::nn::GradientTarget::GradientTarget(const spotter::nn::Weight& weight) {
  auto& state = *weight.state_;
  if (state.grad.size() == 0) state.grad = Tensor::empty(state.data.shape(), DType::float32, state.data.stream());
  values_ = state.grad.data<float>();
  accumulate_ = std::exchange(state.has_grad, true);
}
