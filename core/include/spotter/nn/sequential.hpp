#pragma once

#include <concepts>
#include <memory>
#include <spotter/nn/layer.hpp>
#include <spotter/training/model.hpp>
#include <string_view>

namespace spotter::nn {

/// How a Sequential seeds its generator.
struct SequentialOptions {
  /// For the initial weights, and for layers that draw random numbers.
  std::uint64_t seed = 0;
};

/// Which gradients Sequential::backward() computes.
struct BackwardOptions {
  /// Also compute the gradient of the model's input, for whatever made that input.
  bool input_gradient = false;
  /// False passes the gradient through without adding to this model's own.
  bool weight_gradients = true;
};

/// Named layers, applied in order on one stream. Copies are the same model. Nothing here waits for a GPU, except
/// saving and leaving one.
class SPOTTER_API Sequential final : public Model {
 public:
  /// A model without layers, whose weights and work will be on `stream`.
  explicit Sequential(Stream stream = {}, SequentialOptions options = {});

  /// Appends a layer, whose weights are then called "NAME/W" and so on, and returns the attached object.
  template <class L>
  requires std::derived_from<std::remove_cvref_t<L>, Layer> L& add(std::string name, L&& layer) {
    static_assert(!std::is_lvalue_reference_v<L>,
                  "add() would append a copy. Give it std::move(layer) and use what it returns, or a shared_ptr.");
    auto owned = std::make_shared<std::remove_cvref_t<L>>(std::forward<L>(layer));
    add(std::move(name), owned);
    return *owned;
  }
  /// The same for a layer that the caller shares.
  void add(std::string name, std::shared_ptr<Layer> layer);

  /// The output for a training batch. The input must stay valid until backward(), which uses this pass.
  TensorView forward(const TensorView& input);

  /// Adds to the gradients, given that of the last forward()'s output. Returns the input's if asked to.
  TensorView backward(const TensorView& gradient, BackwardOptions options = {});

  /// The output outside training. It leaves the gradients and the last forward() as they are.
  [[nodiscard]] TensorView predict(const TensorView& input) const;

  /// The same with the output of every layer, by its name.
  [[nodiscard]] std::map<std::string, TensorView> predict_layers(const TensorView& input) const;

  /// Each weight once; a tied one under its first name.
  [[nodiscard]] Weights weights() const;

  /// By full name, such as "l1/W". Throws ArgumentError for an unknown one.
  [[nodiscard]] Weight weight(std::string_view name) const;

  /// Makes every weight's gradient absent, so that the next backward() starts from zero.
  void clear_grads();

  /// Moves the weights and their gradients. An optimizer's state follows at its next update.
  void move_to(const Stream& stream);

  /// Of the generator that layers such as Dropout draw from. StandardUpdater calls it.
  void set_rank(int rank);

  /// Where the weights are, and where inputs must be.
  [[nodiscard]] Device device() const { return stream().device(); }
  [[nodiscard]] Stream stream() const override;
  [[nodiscard]] std::vector<Parameter> parameters() const override;
  [[nodiscard]] std::vector<LayerOutline> outline() const override;
  /// Of the last forward() and backward(), with the input under the name "input" unless a layer has that.
  [[nodiscard]] std::vector<Tap> taps() const override;
  void serialize(const Serializer& fields) override;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace spotter::nn

template <>
inline constexpr bool spotter::detail::is_handle<spotter::nn::Sequential> = true;
