#include <fmt/format.h>
#include <spotter/runtime/text.hpp>

#include <cmath>
#include <ranges>

#include "health/rules.hpp"

namespace spotter::detail::health {
namespace {

struct Origin {
  std::string tensor;
  std::string evidence;
};

bool has_non_finite(const TensorHealth& tensor) { return tensor.nans > 0 || tensor.posinfs > 0 || tensor.neginfs > 0; }

/// Finds the first NaN or infinity, in the order of the calls to check().
class Search {
 public:
  explicit Search(const std::vector<std::string>& ignore) : ignore_{&ignore} {}

  void check(const TensorHealth& tensor, std::string_view what) {
    if (first_ || !has_non_finite(tensor) || is_ignored(tensor.name)) return;
    first_ = {tensor.name,
              fmt::format("Its {} has {} NaN and {} infinite values, and nothing that was watched had any before it.",
                          what, tensor.nans, tensor.posinfs + tensor.neginfs)};
  }

  void check(const std::string& key, double number) {
    if (first_ || std::isfinite(number) || is_ignored(key)) return;
    first_ = {key, fmt::format("It is {}, and nothing that was watched had a NaN or an infinity before it.",
                               std::isnan(number) ? "NaN" : "infinite")};
  }

  [[nodiscard]] const std::optional<Origin>& first() const { return first_; }

 private:
  /// With the whole rule ignored, a NaN still marks its step as broken.
  [[nodiscard]] bool is_ignored(const std::string& name) const {
    return matches_any(*ignore_, "non-finite:" + name) && !matches_any(*ignore_, "non-finite");
  }

  const std::vector<std::string>* ignore_;
  std::optional<Origin> first_;
};

bool belongs_to(const std::string& parameter, const std::string& layer) {
  return parameter.starts_with(layer) && (parameter[layer.size()] == '/' || parameter[layer.size()] == '.');
}

/// In the order of computation: forwards, the loss, backwards, and the update.
std::optional<Origin> origin_in(const HealthSample& sample, const DiagnosisOptions& options) {
  const std::string& loss = options.thresholds.loss;
  Search search{options.ignore};
  for (const TensorHealth& output : sample.output) search.check(output, "output");
  if (const auto found = sample.numbers.find(loss); found != sample.numbers.end()) search.check(loss, found->second);
  std::vector<const TensorHealth*> broken_grads;
  for (const TensorHealth& grad : sample.grad) {
    if (has_non_finite(grad)) broken_grads.push_back(&grad);
  }
  for (const TensorHealth& layer : std::views::reverse(sample.output_grad)) {
    search.check(layer, "output's gradient");
    if (search.first()) break;
    for (const TensorHealth* grad : broken_grads) {
      if (belongs_to(grad->name, layer.name)) search.check(*grad, "gradient");
    }
  }
  for (const TensorHealth& grad : std::views::reverse(sample.grad)) search.check(grad, "gradient");
  for (const TensorHealth& data : sample.data) search.check(data, "data");
  return search.first();
}

}  // namespace

bool is_broken(const HealthSample& sample, const DiagnosisOptions& options) {
  return origin_in(sample, options).has_value();
}

HealthRule non_finite_rule(const DiagnosisOptions& options) {
  return {
      "non-finite",
      "If that is an input, clean the data. Otherwise lower the learning rate, clip the gradients, or look there for a "
      "logarithm, a root or a division.",
      [options](const HealthSample& sample, Verdicts& verdicts) {
        // One NaN soon reaches everything, so only the first is reported.
        double& seen = verdicts.memory("", 1)[0];
        if (seen == 1) return;
        if (const std::optional<Origin> origin = origin_in(sample, options)) {
          seen = 1;
          return verdicts.judge(origin->tensor, true, [&] { return origin->evidence; });
        }
        if (const auto held_out = sample.numbers.find(options.thresholds.validation_loss);
            held_out != sample.numbers.end()) {
          verdicts.judge(held_out->first, !std::isfinite(held_out->second),
                         [] { return "It is not finite, though the training step was."; });
        }
      }};
}

}  // namespace spotter::detail::health
