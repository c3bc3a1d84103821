#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <spotter/extensions/activation_statistics.hpp>
#include <spotter/runtime/text.hpp>
#include <spotter/statistics/engine.hpp>
#include <utility>

#include "statistics_table.hpp"
#include "step_mark.hpp"

namespace spotter {

using namespace detail::extensions;

namespace {

Value dead_share(const Tap& tap) {
  const auto rank = static_cast<int>(tap.tensor.shape().rank());
  const int dimension = tap.options.unit_dimension + (tap.options.unit_dimension < 0 ? rank : 0);
  if (dimension < 0 || dimension >= rank) {
    throw ArgumentError{
        fmt::format("ActivationStatistics: {} has shape {}, so its units cannot run along dimension {}.",
                    in_quotes(tap.name), to_string(tap.tensor.shape()), tap.options.unit_dimension)};
  }
  return Value::derive({count_within(tap.tensor, 0, 0, dimension)}, {}, DType::float64,
                       [size = static_cast<double>(tap.tensor.size())](auto sources, auto share) {
                         const auto units = static_cast<double>(sources[0].size());
                         share[0] = static_cast<double>(std::ranges::count(sources[0], size / units)) / units;
                       });
}

Value saturated_share(const Tap& tap) {
  const auto [low, high] = tap.options.activation == Activation::tanh ? std::pair{-0.98, 0.98} : std::pair{0.01, 0.99};
  const TensorView values = tap.tensor.shape().rank() > 0 ? tap.tensor : tap.tensor.reshape({1});
  return Value::derive({count_within(values, low, high, values.shape().rank() - 1)}, {}, DType::float64,
                       [size = static_cast<double>(values.size())](auto sources, auto share) {
                         share[0] = 1 - std::reduce(sources[0].begin(), sources[0].end()) / size;
                       });
}

/// What has been measured of the outputs, or of the gradients, in one step.
class Group {
 public:
  Group(const std::string& name, const ActivationStatisticsOptions& options)
      : columns_{name,
                 {options.statistics, options.percentiles, options.interpolation, options.bins},
                 options.low_precision} {}

  void clear() {
    batches_.clear();
    layers_.clear();
  }

  /// The taps have one scale.
  void measure(const std::vector<const Tap*>& taps, StatisticsEngine& engine) {
    std::vector<TensorView> tensors;
    Axis axis{.name = "layer"};
    for (const Tap* tap : taps) {
      std::erase_if(layers_, [&](const Layer& earlier) { return earlier.name == tap->name; });
      Layer& layer = layers_.emplace_back(Layer{tap->name, batches_.size(), tensors.size()});
      const Activation activation = tap->options.grad ? Activation::other : tap->options.activation;
      if (activation == Activation::relu) layer.dead = dead_share(*tap);
      if (activation == Activation::tanh || activation == Activation::sigmoid) layer.saturated = saturated_share(*tap);
      tensors.push_back(tap->tensor);
      axis.labels.push_back(tap->name);
    }
    columns_.set_divisor(taps.front()->options.loss_scale);
    const Statistics results =
        engine.compute(tensors, columns_.options()).with_axis(std::make_shared<const Axis>(std::move(axis)));
    columns_.add(results, batches_.emplace_back());
    // Unlike a parameter's, it changes with the batch.
    if (std::ranges::count(columns_.options().statistics, Statistic::size) > 0)
      batches_.back().emplace_back(columns_.group() + "/size", results[Statistic::size]);
  }

  void report(Context& context, bool reversed) {
    if (layers_.empty()) return;
    if (reversed) std::ranges::reverse(layers_);
    names_.set(layers_);
    for (std::size_t column = 0; column < batches_[0].size(); ++column)
      context.report(batches_[0][column].first, joined(column));
    report_shares(context, "/dead", &Layer::dead, dead_names_);
    report_shares(context, "/saturated", &Layer::saturated, saturated_names_);
  }

 private:
  struct Layer {
    std::string name;
    std::size_t batch, row;
    std::optional<Value> dead{}, saturated{};
  };

  /// One column of all batches, with a row for each layer.
  [[nodiscard]] Value joined(std::size_t column) const {
    std::vector<Value> parts;
    parts.reserve(batches_.size());
    for (const Cells& batch : batches_) parts.push_back(batch[column].second);
    std::vector<std::pair<std::size_t, std::size_t>> places;
    places.reserve(layers_.size());
    for (const Layer& layer : layers_) places.emplace_back(layer.batch, layer.row);
    Shape shape = parts[0].shape();
    shape[0] = std::ssize(layers_);
    Axes axes = parts[0].axes();
    axes[0] = names_.axis();
    const auto join = [places = std::move(places)](auto sources, std::span<double> result) {
      const std::size_t width = result.size() / places.size();
      for (auto next = result.begin(); const auto& [batch, row] : places)
        next = std::copy_n(&sources[batch][row * width], width, next);
    };
    return Value::derive(parts, shape, parts[0].dtype(), join).with_axes(std::move(axes));
  }

  void report_shares(Context& context, const char* name, std::optional<Value> Layer::*share, NameAxis& names) const {
    std::vector<Layer> measured;
    std::vector<Value> numbers;
    for (const Layer& layer : layers_) {
      if (layer.*share) numbers.push_back(*(measured.emplace_back(layer).*share));
    }
    names.set(measured);
    if (!measured.empty()) context.report(columns_.group() + name, labelled_row(std::move(numbers), names.axis()));
  }

  Columns columns_;
  std::vector<Cells> batches_;
  std::vector<Layer> layers_;
  NameAxis names_{"layer"}, dead_names_{"layer"}, saturated_names_{"layer"};
};

}  // namespace

struct ActivationStatistics::Impl {
  /// Forgets the taps of a step that was cancelled, or in which the trigger could have fired and did not.
  void begin(const Context& context) {
    StepMark now = StepMark::of(context);
    // The other ranks take on the time of rank 0 in the middle of a step.
    if (context.job().index > 0) now.time = 0;
    if (std::exchange(step, now) == now) return;
    outputs.clear();
    gradients.clear();
  }

  [[nodiscard]] bool watches(const Tap& tap) const {
    return (tap.options.grad ? options.grad : options.output) && tap.tensor.size() > 0 &&
           (options.include.empty() || matches_any(options.include, tap.name)) &&
           !matches_any(options.exclude, tap.name);
  }

  ActivationStatisticsOptions options;
  Group outputs{"output", options};
  Group gradients{"grad", options};
  StatisticsEngine engine{};
  StepMark step{};
};

ActivationStatistics::ActivationStatistics(ActivationStatisticsOptions options) : impl_{new Impl{std::move(options)}} {
  if (!impl_->options.output && !impl_->options.grad) {
    throw ArgumentError{"ActivationStatistics: output and grad are both off, so there is nothing to watch."};
  }
}
ActivationStatistics::ActivationStatistics(ActivationStatistics&&) noexcept = default;
ActivationStatistics::~ActivationStatistics() = default;

ExtensionOptions ActivationStatistics::defaults() const {
  return {.name = "activations", .priority = priority::writer, .takes_taps = true, .first_rank_only = true};
}

void ActivationStatistics::on_taps(Context& context, std::span<const Tap> taps) {
  impl_->begin(context);
  std::vector<const Tap*> same_kind;
  const auto measure = [&] {
    if (!same_kind.empty())
      (same_kind[0]->options.grad ? impl_->gradients : impl_->outputs).measure(same_kind, impl_->engine);
    same_kind.clear();
  };
  for (const Tap& tap : taps) {
    if (!impl_->watches(tap)) continue;
    if (!same_kind.empty() &&
        (same_kind[0]->options.grad != tap.options.grad || same_kind[0]->options.loss_scale != tap.options.loss_scale))
      measure();
    same_kind.push_back(&tap);
  }
  measure();
}

void ActivationStatistics::run(Context& context) {
  impl_->begin(context);
  impl_->outputs.report(context, false);
  // Gradients come last layer first, and are reported in the order of the outputs.
  impl_->gradients.report(context, true);
}

}  // namespace spotter
