#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <spotter/extensions/parameter_statistics.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/text.hpp>
#include <spotter/statistics/engine.hpp>
#include <utility>

#include "gradient_timing.hpp"
#include "statistics_table.hpp"

namespace spotter {

using namespace detail::extensions;

namespace {

using Parameters = std::vector<Parameter>;

/// A parameter's data or gradient, or with `minus` its update.
struct Watched {
  std::string_view name;
  RankTensor tensor;
};

/// The statistics of one kind of tensor: data, grad or update.
class Group {
 public:
  Group(const std::string& name, const ParameterStatisticsOptions& options, StatisticsEngine& engine)
      : engine_{&engine},
        custom_{&options.custom},
        columns_{name,
                 {options.statistics, options.percentiles, options.interpolation, options.bins},
                 options.low_precision} {}

  void set_divisor(double divisor) { columns_.set_divisor(divisor); }

  /// Adds to `cells` the statistics of each tensor. With `whole`, the tensors are all that the model has of
  /// that attribute, so the work can be shared with other extensions.
  void sample(Context& context, const std::vector<Watched>& tensors, std::optional<Attribute> whole, Cells& cells) {
    if (tensors.empty()) return;
    names_.set(tensors);
    const StatisticsOptions& options = columns_.options();
    if (!options.statistics.empty()) {
      const Statistics results = whole ? context.statistics(*whole, options) : compute(context, tensors);
      columns_.add(results.with_axis(names_.axis()), cells);
      if (std::ranges::count(options.statistics, Statistic::l2) > 0)
        cells.emplace_back(columns_.group() + "/total_l2", total_norm(results));
    }
    if (!custom_->empty()) sample_custom(context, tensors, cells);
  }

 private:
  Statistics compute(const Context& context, const std::vector<Watched>& tensors) {
    std::vector<RankTensor> views;
    views.reserve(tensors.size());
    for (const Watched& watched : tensors) views.push_back(watched.tensor);
    return engine_->compute(context.communicator(), views, columns_.options());
  }

  void sample_custom(const Context& context, const std::vector<Watched>& tensors, Cells& cells) const {
    std::vector<std::vector<Value>> numbers(custom_->size());
    for (const auto& [name, tensor] : tensors) {
      if (tensor.sharded && context.communicator().size() > 1) {
        throw ArgumentError{fmt::format(
            "ParameterStatistics: {} would see only this rank's piece of the sharded parameters. Exclude those.",
            in_quotes(custom_->front().name()))};
      }
      // A user's function needs an update in memory, so those are stored one at a time.
      const TensorView values = tensor.minus ? difference(tensor.values, *tensor.minus) : tensor.values;
      for (auto column = numbers.begin(); const CustomStatistic& statistic : *custom_)
        column++->push_back(statistic(values, columns_.options().divisor));
    }
    for (auto column = numbers.begin(); const CustomStatistic& statistic : *custom_)
      cells.emplace_back(columns_.group() + '/' + statistic.name(), labelled_row(std::move(*column++), names_.axis()));
  }

  static Value total_norm(const Statistics& results) {
    return Value::derive({results[Statistic::l2]}, {}, DType::float64, [](auto sources, auto total) {
      total[0] = 0;
      for (const double norm : sources[0]) total[0] = std::hypot(total[0], norm);
    });
  }

  StatisticsEngine* engine_;
  const std::vector<CustomStatistic>* custom_;
  Columns columns_;
  NameAxis names_{"parameter"};
};

void check_custom_names(const std::vector<CustomStatistic>& custom) {
  std::set<std::string_view> taken{"total_l2", "iteration", "parameter", "percentile", "bin", "exponent"};
  for (const Statistic statistic : default_statistics()) taken.insert(name_of(statistic));
  taken.insert({name_of(Statistic::histogram), name_of(Statistic::exponents)});
  for (const CustomStatistic& statistic : custom) {
    if (taken.insert(statistic.name()).second) continue;
    throw ArgumentError{fmt::format("ParameterStatistics: the name {} is taken. Give the custom statistic another.",
                                    in_quotes(statistic.name()))};
  }
}

}  // namespace

class ParameterStatistics::Impl {
 public:
  explicit Impl(ParameterStatisticsOptions options)
      : options_{std::move(options)},
        data_{"data", options_, engine_},
        grad_{"grad", options_, engine_},
        update_{"update", options_, engine_} {
    if (!options_.data && !options_.grad && !options_.update) {
      throw ArgumentError{"ParameterStatistics: data, grad and update are all off, so there is nothing to watch."};
    }
    check_custom_names(options_.custom);
    set_loss_scale(options_.loss_scale);
  }

  void set_loss_scale(double scale) {
    if (!std::isfinite(scale) || scale <= 0) {
      throw ArgumentError{fmt::format("ParameterStatistics: the loss scale must be positive, but is {}.", scale)};
    }
    grad_.set_divisor(scale);
  }

  void initialize(const Context& context) const {
    const Parameters parameters = context.parameters();
    if (!watched(context).empty() || parameters.empty()) return;
    throw ArgumentError{fmt::format(
        "ParameterStatistics: include and exclude leave none of the {} parameters. A pattern must match a whole "
        "name, such as {}.",
        parameters.size(), in_quotes(parameters.front().name))};
  }

  void before_update(Context& context) {
    if (options_.grad && gradient_timing_.checking() && context.due())
      gradient_timing_.note_gradients(context, watched(context));
    if (!needs_before_update()) return;
    before_update_seen_ = true;
    early_ = {};
    if (!context.due()) return;
    early_.iteration = context.progress().iteration;
    const Parameters parameters = watched(context);
    if (options_.before_update) sample(context, parameters, early_.cells);
    if (!options_.update) return;
    for (const Parameter& parameter : parameters) early_.data.emplace(parameter.name, parameter.data.clone());
  }

  void run(Context& context) {
    const std::int64_t iteration = context.progress().iteration;
    if (needs_before_update() && !before_update_seen_ && iteration > 0) {
      throw ArgumentError{
          "ParameterStatistics: the options update and before_update need the step to call context.before_update() "
          "between computing the gradients and changing the weights."};
    }
    // A step that did not call before_update() changed no weight, so it can be sampled now.
    Early early = std::exchange(early_, {});
    const bool sampled_early = early.iteration == iteration;
    Cells cells = sampled_early ? std::move(early.cells) : Cells{};

    const Parameters parameters = watched(context);
    if (parameters.empty()) return;
    if (!sampled_early || !options_.before_update) sample(context, parameters, cells);
    if (sampled_early && options_.update) update_.sample(context, updates(parameters, early.data), std::nullopt, cells);

    // The sizes come first, because they name every parameter, in the model's order.
    context.report("size", sizes(context, parameters), {.constant = true});
    report_frozen(context, parameters);
    if (options_.grad) gradient_timing_.report(context, parameters, cells);
    for (auto& [key, value] : cells) context.report(key, std::move(value));
  }

  void serialize(const Serializer& fields) {
    fields("ever_marked", before_update_seen_);
    gradient_timing_.serialize(fields);
  }

 private:
  /// What before_update() leaves for run().
  struct Early {
    std::int64_t iteration = -1;
    Cells cells{};
    std::map<std::string, Tensor> data{};
  };

  [[nodiscard]] bool needs_before_update() const { return options_.before_update || options_.update; }
  [[nodiscard]] bool filters() const { return !options_.include.empty() || !options_.exclude.empty(); }

  [[nodiscard]] Parameters watched(const Context& context) const {
    Parameters parameters = context.parameters();
    if (filters()) {
      std::erase_if(parameters, [this](const Parameter& parameter) {
        return (!options_.include.empty() && !matches_any(options_.include, parameter.name)) ||
               matches_any(options_.exclude, parameter.name);
      });
    }
    if (context.communicator().size() == context.job().count) return parameters;
    const auto shard = std::ranges::find_if(parameters, &Parameter::sharded);
    if (shard == parameters.end()) return parameters;
    throw ArgumentError{
        fmt::format("ParameterStatistics: with first_rank_only it would see only rank 0's piece of the sharded "
                    "parameter {}. Attach "
                    "it on every rank, or exclude the sharded parameters.",
                    in_quotes(shard->name))};
  }

  void sample(Context& context, const Parameters& parameters, Cells& cells) {
    std::vector<Watched> data, gradients;
    data.reserve(parameters.size());
    gradients.reserve(parameters.size());
    for (const Parameter& parameter : parameters) {
      if (options_.data) data.push_back({parameter.name, {parameter.data, parameter.sharded}});
      if (options_.grad && parameter.grad) gradients.push_back({parameter.name, {*parameter.grad, parameter.sharded}});
    }
    const auto whole = [this](Attribute attribute) { return filters() ? std::nullopt : std::optional{attribute}; };
    data_.sample(context, data, whole(Attribute::data), cells);
    grad_.sample(context, gradients, whole(Attribute::grad), cells);
  }

  /// Leaves out a parameter that the step added, or replaced with a tensor of another kind.
  static std::vector<Watched> updates(const Parameters& parameters, const std::map<std::string, Tensor>& copies) {
    std::vector<Watched> updates;
    for (const Parameter& now : parameters) {
      const auto copy = copies.find(now.name);
      if (copy == copies.end()) continue;
      const Tensor& old = copy->second;
      if (old.shape() != now.data.shape() || old.dtype() != now.data.dtype() || old.device() != now.data.device())
        continue;
      // The engine reads both on one stream, and a parameter that was replaced may have another.
      updates.push_back({now.name, old.stream() == now.data.stream()
                                       ? RankTensor{now.data, now.sharded, old}
                                       : RankTensor{difference(now.data, old), now.sharded}});
    }
    return updates;
  }

  const Value& sizes(const Context& context, const Parameters& parameters) {
    const bool any_sharded = std::ranges::any_of(parameters, &Parameter::sharded);
    std::vector<std::int64_t> sizes;
    sizes.reserve(parameters.size());
    for (const Parameter& parameter : parameters) {
      sizes.push_back(!any_sharded || parameter.sharded || context.communicator().rank() == 0 ? parameter.data.size()
                                                                                              : 0);
    }
    if (any_sharded) sizes = context.communicator().reduce(std::move(sizes), Reduction::sum);
    if (names_.set(parameters) || sizes != sizes_) {
      sizes_ = std::move(sizes);
      sizes_value_ = Value{TensorView{sizes_}}.with_axes({names_.axis()});
    }
    return sizes_value_;
  }

  /// After sizes(). HealthCheck expects no change of these.
  void report_frozen(Context& context, const Parameters& parameters) const {
    if (std::ranges::all_of(parameters, &Parameter::trained)) return;
    std::vector<std::int64_t> frozen;
    frozen.reserve(parameters.size());
    for (const Parameter& parameter : parameters) frozen.push_back(parameter.trained ? 0 : 1);
    context.report("frozen", Value{TensorView{frozen}}.with_axes({names_.axis()}));
  }

  ParameterStatisticsOptions options_;
  StatisticsEngine engine_;
  Group data_;
  Group grad_;
  Group update_;
  Early early_;
  detail::extensions::GradientTiming gradient_timing_{options_.before_update};
  bool before_update_seen_ = false;
  NameAxis names_{"parameter"};
  std::vector<std::int64_t> sizes_;
  Value sizes_value_;
};

ParameterStatistics::ParameterStatistics(ParameterStatisticsOptions options)
    : impl_{std::make_unique<Impl>(std::move(options))} {}
ParameterStatistics::ParameterStatistics(ParameterStatistics&&) noexcept = default;
ParameterStatistics::~ParameterStatistics() = default;

void ParameterStatistics::set_loss_scale(double scale) { impl_->set_loss_scale(scale); }

ExtensionOptions ParameterStatistics::defaults() const {
  return {.name = "parameters", .priority = priority::writer, .read_only = true};
}

void ParameterStatistics::initialize(Context& context) { impl_->initialize(context); }
void ParameterStatistics::before_update(Context& context) { impl_->before_update(context); }
void ParameterStatistics::run(Context& context) { impl_->run(context); }
void ParameterStatistics::serialize(const Serializer& fields) { impl_->serialize(fields); }

}  // namespace spotter
