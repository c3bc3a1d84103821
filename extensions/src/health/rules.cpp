#include "health/rules.hpp"

namespace spotter::detail::health {

std::vector<HealthRule> built_in_rules(const DiagnosisOptions& options) {
  const auto with = [](auto* rule, const auto& settings) {
    return [=](const HealthSample& sample, Verdicts& verdicts) { rule(sample, verdicts, settings); };
  };
  const auto at_once = [&](const char* name, Rule* rule, const char* advice, std::int64_t patience = 0) {
    return HealthRule{name, advice, with(rule, options.thresholds), patience};
  };
  const auto lasting = [&](const char* name, Rule* rule, const char* advice) {
    return at_once(name, rule, advice, options.thresholds.patience);
  };
  // Causes come before their effects, since findings of one step are given in this order.
  return {
      {"non-finite",
       "If that is an input, clean the data. Otherwise lower the learning rate, clip the gradients, or look there for "
       "a logarithm, a root or a division.",
       with(non_finite, options)},
      at_once("gradients-not-cleared", gradients_not_cleared,
              "Clear the gradients after each update, as with optimizer.zero_grad()."),
      lasting("gradient-underflow", gradient_underflow,
              "Scale the loss, as with torch.amp.GradScaler, or use bfloat16."),
      lasting("lost-updates", lost_updates,
              "Keep the weights in float32 and compute under autocast, or use an optimizer with Kahan summation or "
              "stochastic rounding."),
      lasting("dead-units", dead_units,
              "Check the weights and bias before it, lower the learning rate, or use LeakyReLU."),
      lasting("saturated-units", saturated_units,
              "Scale the inputs or the weights before it down, or add normalisation."),
      lasting("growing-activation", growing_activation,
              "Lower the learning rate, or normalise there. For attention logits, normalise the queries and keys."),
      lasting("all-zero", all_zero, "Start the weights from random values, and check that the loss depends on it."),
      lasting("vanishing-gradient", vanishing_gradient,
              "Use ReLU or fewer layers after it, or add normalisation or residual connections."),
      at_once(
          "loss-spike", loss_spike,
          "Look at the batch of that iteration, which may be damaged or very small. SkipSpikes skips such updates."),
      at_once("exploding-gradient", exploding_gradient,
              "Lower the learning rate, clip the gradients, or scale the inputs."),
      at_once("gradient-spike", gradient_spike, "Look at the batch of that iteration, and clip the gradients."),
      lasting("unchanged-parameter", unchanged_parameter,
              "Check that a gradient reaches it and that the optimizer has it, or freeze it."),
      at_once("large-update", large_update, "Lower the learning rate, or warm it up."),
      lasting("small-update", small_update, "Raise the learning rate."),
      at_once("loss-stalled", loss_stalled,
              "Check the learning rate, the initial weights, and that inputs and targets belong together."),
      at_once("loss-diverging", loss_diverging, "Lower the learning rate, and resume from before the rise."),
      at_once("overfitting", overfitting, "Stop earlier, add data, or regularise with weight decay or dropout.", 1),
  };
}

}  // namespace spotter::detail::health
