#include <fmt/format.h>
#include <spotter/runtime/text.hpp>

#include <cmath>
#include <ranges>

#include "health/history.hpp"
#include "health/rules.hpp"

namespace spotter::detail::health {
namespace {

struct Origin {
  std::string tensor;
  std::string evidence;
  bool is_gradient = false;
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
                          what, tensor.nans, tensor.posinfs + tensor.neginfs),
              what.ends_with("gradient")};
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

/// In the order of computation: forwards, the loss, backwards, and the update. An output's -inf is taken for a mask,
/// unless `is_suspect` says otherwise.
std::optional<Origin> origin_in(const HealthSample& sample, const DiagnosisOptions& options,
                                const std::function<bool(const std::string& layer)>& is_suspect = {}) {
  const std::string& loss = options.thresholds.loss;
  Search search{options.ignore};
  for (const TensorHealth& output : sample.output) {
    if (output.nans > 0 || output.posinfs > 0 || (is_suspect && is_suspect(output.name)))
      search.check(output, "output");
  }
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

void non_finite(const HealthSample& sample, Verdicts& verdicts, const DiagnosisOptions& options) {
  // A scaler that starts at 2^32 and halves has found a scale long before either of these.
  constexpr double max_overflows = 32;
  constexpr double min_scale = 0x1p-8;
  // One NaN soon reaches everything, so only the first is reported.
  auto [seen, scale, overflows, since, first_scale] = remember<5>(verdicts, "");
  if (seen == 1) return;
  scale = loss_scale_in(sample).value_or(scale);
  // 1 for a layer that has had -inf in a step that was otherwise finite, and 0 for one that has had such steps without.
  const auto masks = [&](const std::string& layer) -> double& { return verdicts.memory(layer, 1)[0]; };

  const std::optional<Origin> origin = origin_in(sample, options);
  if (!origin) {
    if (!sample.grad.empty() || !sample.output_grad.empty()) overflows = 0;
    for (const TensorHealth& output : sample.output) {
      double& mask = masks(output.name);
      mask = std::fmax(mask, output.neginfs > 0 ? 1 : 0);
    }
    if (const auto held_out = sample.numbers.find(options.thresholds.validation_loss);
        held_out != sample.numbers.end()) {
      verdicts.judge(held_out->first, !std::isfinite(held_out->second),
                     [] { return "It is not finite, though the training step was."; });
    }
  } else if (origin->is_gradient && !std::isnan(scale) && std::ranges::none_of(sample.data, has_non_finite)) {
    // The scaler skips this update, and tries a smaller scale.
    overflows = std::fmax(overflows, 0) + 1;
    if (overflows == 1) {
      since = static_cast<double>(sample.iteration);
      first_scale = scale;
    }
    if (overflows < max_overflows && !(scale < min_scale && scale < first_scale)) return;
    seen = 1;
    verdicts.conclude(
        origin->tensor, static_cast<std::int64_t>(since),
        fmt::format("No sample has had finite gradients since then, while the loss scale went from {:g} to {:g}.",
                    first_scale, scale));
  } else {
    seen = 1;
    const Origin first =
        origin_in(sample, options, [&](const std::string& layer) { return masks(layer) == 0; }).value_or(*origin);
    verdicts.conclude(first.tensor, sample.iteration, first.evidence);
  }
}

}  // namespace spotter::detail::health
