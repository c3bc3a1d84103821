#include <fmt/format.h>
#include <algorithm>
#include <list>
#include <spotter/extensions/activation_statistics.hpp>
#include <spotter/runtime/text.hpp>
#include <spotter/statistics/channels.hpp>
#include <utility>

#include "channel_columns.hpp"
#include "step_mark.hpp"
#include "tap_totals.hpp"

namespace spotter {

using namespace detail::extensions;

namespace {

ChannelTensor units_of(const Tap& tap) {
  const auto rank = static_cast<int>(tap.tensor.shape().rank());
  const int dimension = tap.options.unit_dimension + (tap.options.unit_dimension < 0 ? rank : 0);
  if (dimension >= 0 && dimension < rank) return {{tap.tensor}, static_cast<std::size_t>(dimension)};
  throw ArgumentError{fmt::format(
      "ActivationStatistics: {} has shape {}, so its units cannot run along dimension {}. Give the tap another "
      "unit_dimension.",
      in_quotes(tap.name), to_string(tap.tensor.shape()), tap.options.unit_dimension)};
}

/// The rows of `chosen` where `choice` is not 0, and elsewhere those of `otherwise`.
Value choose_rows(const Value& choice, const Value& chosen, const Value& otherwise) {
  const auto choose = [](auto sources, std::span<double> result) {
    const std::size_t width = result.size() / sources[0].size();
    for (std::size_t index = 0; index < result.size(); ++index)
      result[index] = sources[sources[0][index / width] != 0 ? 1 : 2][index];
  };
  return Value::derive({choice, chosen, otherwise}, chosen.shape(), chosen.dtype(), choose).with_axes(chosen.axes());
}

/// What has been measured of the outputs, or of the gradients, in one step.
class Group {
 public:
  Group(const std::string& name, const ActivationStatisticsOptions& options)
      : options_{&options},
        columns_{name,
                 {options.statistics, options.percentiles, options.interpolation, options.bins},
                 options.low_precision} {
    columns_.also_compute({Statistic::nans, Statistic::posinfs});
  }

  void clear() { layers_.clear(); }

  /// The taps have one scale.
  void measure(const std::vector<const Tap*>& taps, StatisticsEngine& engine) {
    const auto needs_units = [this](const Tap& tap) { return options_->channels || can_die(tap); };
    std::vector<TensorView> tensors;
    std::vector<ChannelTensor> with_units;
    for (const Tap* tap : taps) {
      tensors.push_back(tap->tensor);
      if (needs_units(*tap)) with_units.push_back(units_of(*tap));
    }
    columns_.set_divisor(taps.front()->options.loss_scale);
    const Statistics results = engine.compute(tensors, columns_.options());
    Communicator alone;
    const std::vector<Value> units = measure_channels(alone, with_units);
    auto next_units = units.begin();
    for (std::size_t row = 0; const Tap* tap : taps)
      add(*tap, {*tap, {results, row++}, needs_units(*tap) ? std::optional{*next_units++} : std::nullopt});
  }

  void report(Context& context, bool reversed) {
    if (layers_.empty()) return;
    if (reversed) layers_.reverse();
    names_.set(layers_);
    Cells cells = table(options_->merge ? &Layer::all : &Layer::last);
    const bool repeats = std::ranges::any_of(layers_, [](const Layer& layer) { return layer.all.rows().size() > 1; });
    if (repeats && !options_->merge) {
      const Value broken = broken_earlier();
      for (auto cell = cells.begin(); const auto& merged : table(&Layer::all)) {
        cell->second = choose_rows(broken, merged.second, cell->second);
        ++cell;
      }
    }
    if (repeats && options_->merge && asks_for(Statistic::percentiles))
      cells.emplace_back(columns_.group() + "/last_percentiles", column(Statistic::percentiles, rows(&Layer::last)));
    for (auto& [key, value] : cells) {
      if (key.ends_with("/dead")) {
        report_share(context, key, value, &Layer::can_die, dead_names_);
      } else if (key.ends_with("/saturated")) {
        report_share(context, key, value, &Layer::can_saturate, saturated_names_);
      } else {
        context.report(key, std::move(value));
      }
    }
  }

 private:
  struct Layer {
    std::string name;
    TapTotals all, last;
    bool can_die = false, can_saturate = false;
  };
  using Taps = TapTotals Layer::*;
  using Rows = std::vector<std::vector<StatisticsRow>>;

  /// The layers are in the order of their last taps.
  void add(const Tap& tap, TapTotals totals) {
    if (const auto known = std::ranges::find(layers_, tap.name, &Layer::name); known != layers_.end()) {
      known->all.add(totals);
      known->last = std::move(totals);
      layers_.splice(layers_.end(), layers_, known);
    } else {
      layers_.push_back({tap.name, totals, totals});
    }
    layers_.back().can_die = can_die(tap);
    layers_.back().can_saturate = can_saturate(tap);
  }

  [[nodiscard]] bool asks_for(Statistic statistic) const {
    return std::ranges::count(options_->statistics, statistic) > 0;
  }

  [[nodiscard]] Rows rows(Taps taps) const {
    Rows all;
    for (const Layer& layer : layers_) all.push_back((layer.*taps).rows());
    return all;
  }

  [[nodiscard]] Value column(Statistic statistic, const Rows& all) const {
    return merge_statistic(statistic, all, names_.axis());
  }

  /// For each layer, whether a tap before its last had a NaN or +inf. A mask's -inf is no fault.
  [[nodiscard]] Value broken_earlier() const {
    std::vector<Value> counts;
    for (const Rows& taps : {rows(&Layer::all), rows(&Layer::last)})
      counts.insert(counts.end(), {column(Statistic::nans, taps), column(Statistic::posinfs, taps)});
    return Value::derive(std::move(counts), {std::ssize(layers_)}, DType::int64, [](auto count, auto broken) {
      for (std::size_t row = 0; row < broken.size(); ++row)
        broken[row] = count[0][row] + count[1][row] - count[2][row] - count[3][row];
    });
  }

  [[nodiscard]] Cells table(Taps taps) const {
    const std::string& group = columns_.group();
    const Rows all = rows(taps);
    Cells cells;
    columns_.add([&](Statistic statistic) { return column(statistic, all); }, cells);
    // Unlike a parameter's, it changes with the batch.
    if (asks_for(Statistic::size)) cells.emplace_back(group + "/size", column(Statistic::size, all));
    std::vector<std::int64_t> batches;
    std::vector<Value> units, saturated;
    for (const Layer& layer : layers_) {
      batches.push_back(std::ssize((layer.*taps).rows()));
      units.push_back((layer.*taps).units());
      saturated.push_back((layer.*taps).saturated());
    }
    cells.emplace_back(group + "/batches", Value{TensorView{batches}}.with_axes({names_.axis()}));
    const Cells channels = channel_columns(group, std::move(units), names_.axis());
    if (options_->channels) cells.insert(cells.end(), channels.begin(), channels.end());
    cells.emplace_back(group + "/dead", channels.back().second);
    cells.emplace_back(group + "/saturated", labelled_row(std::move(saturated), names_.axis()));
    return cells;
  }

  /// Reports only the rows of the layers that the share `applies` to.
  void report_share(Context& context, const std::string& key, const Value& share, bool Layer::*applies,
                    NameAxis& names) const {
    struct Named {
      std::string_view name;
    };
    std::vector<Named> found;
    std::vector<Place> places;
    for (std::size_t row = 0; const Layer& layer : layers_) {
      if (layer.*applies) {
        found.push_back({layer.name});
        places.push_back({0, row});
      }
      ++row;
    }
    names.set(found);
    if (!found.empty()) context.report(key, gather_rows({share}, std::move(places), names.axis()));
  }

  const ActivationStatisticsOptions* options_;
  Columns columns_;
  std::list<Layer> layers_;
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
