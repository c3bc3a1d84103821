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

#include "channel_columns.hpp"
#include "gradient_timing.hpp"
#include "parameter_group.hpp"
#include "step_mark.hpp"

namespace spotter {

using namespace detail::extensions;

namespace {

using Parameters = std::vector<Parameter>;

Watched watch(const Parameter& parameter, const TensorView& values, std::optional<TensorView> minus = {}) {
  return {parameter.name, {values, parameter.sharded, std::move(minus), parameter.placement}};
}

/// The optimizer's tensors of these parameters, in their order, under names such as "exp_avg".
std::map<std::string, std::vector<Watched>> state_by_name(const Context& context, const Parameters& parameters) {
  std::multimap<std::string, StateTensor> all;
  for (const StateTensor& state : context.optimizer_state()) all.emplace(state.parameter, state);
  std::map<std::string, std::vector<Watched>> groups;
  std::string outline;
  for (const Parameter& parameter : parameters) {
    for (auto [entry, end] = all.equal_range(parameter.name); entry != end; ++entry) {
      const StateTensor& state = entry->second;
      const bool taken = state.name == "data" || state.name == "grad" || state.name == "update";
      if (taken || state.values.shape() != parameter.data.shape()) {
        throw ArgumentError{fmt::format(
            "ParameterStatistics: the optimizer's {} of {} has shape {}. It needs the parameter's shape, {}, and a "
            "name other than data, grad and update.",
            in_quotes(state.name), in_quotes(parameter.name), to_string(state.values.shape()),
            to_string(parameter.data.shape()))};
      }
      groups[state.name].push_back(watch(parameter, state.values));
      outline.append(parameter.name).append(1, '\0').append(state.name).append(1, '\0');
    }
  }
  if (context.communicator().size() == 1 || context.communicator().all_equal(outline)) return groups;
  throw ArgumentError{
      "ParameterStatistics: the ranks have optimizer state for different parameters. Turn optimizer_state off, or "
      "exclude those parameters."};
}

void check_custom_names(const ParameterStatisticsOptions& options) {
  std::set<std::string_view> taken{"total_l2", "iteration", "parameter", "percentile", "bin", "exponent"};
  for (const Statistic statistic : default_statistics()) taken.insert(name_of(statistic));
  taken.insert({name_of(Statistic::histogram), name_of(Statistic::exponents)});
  // Programs may have statistics of their own under the names of newer ones.
  for (const Statistic statistic : options.statistics) taken.insert(name_of(statistic));
  if (options.channels) taken.insert(channel_names.begin(), channel_names.end());
  for (const CustomStatistic& statistic : options.custom) {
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
    if (!options_.data && !options_.grad && !options_.update && !options_.optimizer_state) {
      throw ArgumentError{"ParameterStatistics: data, grad and update are all off, so there is nothing to watch."};
    }
    check_custom_names(options_);
    set_loss_scale(options_.loss_scale);
  }

  void set_loss_scale(double scale) {
    if (!std::isfinite(scale) || scale <= 0) {
      throw ArgumentError{fmt::format("ParameterStatistics: the loss scale must be positive, but is {}.", scale)};
    }
    options_.loss_scale = scale;
    ever_scaled_ |= scale != 1;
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
    const bool again = early_.step == StepMark::of(context);
    if (!again) early_ = {};
    if (!context.due()) return;
    early_.step = StepMark::of(context);
    const Parameters parameters = watched(context);
    if (options_.before_update) sample_gradients(context, parameters, again, early_);
    if (again) return;
    if (options_.before_update) early_.data = sample_data(context, parameters);
    if (!options_.update) return;
    for (const Parameter& parameter : parameters) early_.copies.emplace(parameter.name, parameter.data.clone());
  }

  void run(Context& context) {
    const std::int64_t iteration = context.progress().iteration;
    if (needs_before_update() && !before_update_seen_ && iteration > 0) {
      throw ArgumentError{
          "ParameterStatistics: the options update and before_update need the step to call context.before_update() "
          "between computing the gradients and changing the weights."};
    }
    // A step that did not call before_update() changed no weight, so it can be sampled now.
    Sample sample = std::exchange(early_, {});
    const bool sampled_early = sample.step == StepMark::of(context);
    if (!sampled_early) sample = {};

    const Parameters parameters = watched(context);
    if (parameters.empty()) return;
    if (!sampled_early || !options_.before_update) {
      sample.data = sample_data(context, parameters);
      sample_gradients(context, parameters, false, sample);
    }
    Cells cells;
    data_.add(std::move(sample.data), cells);
    grad_.add(std::move(sample.grad), cells);
    update_.add(update_.sample(context, updates(parameters, sample.copies)), cells);
    if (options_.optimizer_state) sample_state(context, parameters, cells);
    if (ever_scaled_) cells.emplace_back("loss_scale", sample.loss_scale);

    // The sizes come first, because they name every parameter, in the model's order.
    context.report("size", sizes(context, parameters), {.constant = true});
    report_frozen(context, parameters);
    if (options_.grad) gradient_timing_.report(context, parameters, cells);
    for (auto& [key, value] : cells) context.report(key, std::move(value));
  }

  void serialize(const Serializer& fields) {
    fields("ever_marked", before_update_seen_);
    bool scaled = ever_scaled_;
    if (fields.saving() || fields.contains("ever_scaled")) fields("ever_scaled", scaled);
    ever_scaled_ |= scaled;
    gradient_timing_.serialize(fields);
  }

 private:
  /// What is taken before the update, or else after it.
  struct Sample {
    StepMark step{};
    Cells data{}, grad{};
    double loss_scale = 1;
    std::map<std::string, Tensor> copies{};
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

  Cells sample_data(Context& context, const Parameters& parameters) {
    if (!options_.data) return {};
    std::vector<Watched> data;
    data.reserve(parameters.size());
    for (const Parameter& parameter : parameters) data.push_back(watch(parameter, parameter.data));
    return data_.sample(context, data, filters() ? std::nullopt : std::optional{Attribute::data});
  }

  /// When this comes `again` in a step, the parameters that have been updated since keep what `sample` has of them.
  void sample_gradients(Context& context, const Parameters& parameters, bool again, Sample& sample) {
    sample.loss_scale = options_.loss_scale;
    if (!options_.grad) return;
    const bool keeps = again && std::ranges::any_of(parameters, &Parameter::updated);
    std::vector<Watched> gradients;
    gradients.reserve(parameters.size());
    for (const Parameter& parameter : parameters) {
      if (parameter.grad && !(keeps && parameter.updated)) gradients.push_back(watch(parameter, *parameter.grad));
    }
    grad_.set_divisor(options_.loss_scale);
    Cells cells = grad_.sample(context, gradients, filters() || keeps ? std::nullopt : std::optional{Attribute::grad});
    sample.grad = keeps ? grad_.combine(parameters, sample.grad, cells) : std::move(cells);
  }

  void sample_state(Context& context, const Parameters& parameters, Cells& cells) {
    for (const auto& [name, tensors] : state_by_name(context, parameters)) {
      ParameterGroup& group = state_.try_emplace(name, name, options_, engine_).first->second;
      group.add(group.sample(context, tensors), cells);
    }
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
      updates.push_back(old.stream() == now.data.stream() ? watch(now, now.data, old)
                                                          : watch(now, difference(now.data, old)));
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
  ParameterGroup data_;
  ParameterGroup grad_;
  ParameterGroup update_;
  std::map<std::string, ParameterGroup> state_;
  Sample early_;
  bool ever_scaled_ = false;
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
