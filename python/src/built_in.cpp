// The built-in extensions, reporters and triggers, made from the fields of their Python classes.

#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>

#include "extension.hpp"
#include "options.hpp"

namespace spotter::python {
namespace {

template <class Struct>
Struct table_options(Options& read) {
  Struct options;
  read.statistics(options);
  read("grad", options.grad);
  read("include", options.include);
  read("exclude", options.exclude);
  read("low_precision", options.low_precision);
  read("channels", options.channels);
  return options;
}

template <class Kind, class... Arguments>
BuiltIn make(Arguments&&... arguments) {
  const auto made = std::make_shared<Kind>(std::forward<Arguments>(arguments)...);
  if constexpr (std::derived_from<Kind, Reporter>) {
    return {.reporter = made};
  } else if constexpr (requires { made->set_loss_scale(1.0); }) {
    return {.extension = made, .set_loss_scale = [made](double scale) { made->set_loss_scale(scale); }};
  } else {
    return {.extension = made};
  }
}

BuiltIn parameter_statistics(Options& read) {
  auto options = table_options<ParameterStatisticsOptions>(read);
  read("data", options.data);
  read("update", options.update);
  read("optimizer_state", options.optimizer_state);
  options.before_update = true;
  return make<ParameterStatistics>(options);
}

BuiltIn activation_statistics(Options& read) {
  auto options = table_options<ActivationStatisticsOptions>(read);
  read("output", options.output);
  options.merge = true;
  return make<ActivationStatistics>(options);
}

HealthThresholds health_thresholds(const nb::dict& given) {
  HealthThresholds thresholds;
  Options read{given};
  read("patience", thresholds.patience);
  read("vanishing_gradient", thresholds.vanishing_gradient);
  read("exploding_gradient", thresholds.exploding_gradient);
  read("gradient_spike", thresholds.gradient_spike);
  read("large_update", thresholds.large_update);
  read("small_update", thresholds.small_update);
  read("dead_units", thresholds.dead_units);
  read("saturated_units", thresholds.saturated_units);
  read("loss_stalled", thresholds.loss_stalled);
  read("loss_stalled_after", thresholds.loss_stalled_after);
  read("loss_diverging", thresholds.loss_diverging);
  read("overfitting", thresholds.overfitting);
  read("loss", thresholds.loss);
  read("validation_loss", thresholds.validation_loss);
  read("learning_rate", thresholds.learning_rate);
  read("loss_spike", thresholds.loss_spike);
  read("growing_activation", thresholds.growing_activation);
  read("lost_updates", thresholds.lost_updates);
  read("gradients_not_cleared", thresholds.gradients_not_cleared);
  read("gradient_underflow", thresholds.gradient_underflow);
  read.expect_no_more("threshold");
  return thresholds;
}

BuiltIn health_check(Options& read, const nb::dict& thresholds) {
  HealthCheckOptions options{.diagnosis = {health_thresholds(thresholds)}};
  std::string action;
  read("action", action);
  options.action = choose<OnFinding>("action", action, {{"warn", OnFinding::warn}, {"stop", OnFinding::stop}});
  read("ignore", options.diagnosis.ignore);
  return make<HealthCheck>(options);
}

BuiltIn fail_on_non_number(Options& read) {
  FailOnNonNumberOptions options;
  read("keys", options.keys);
  read("grad", options.grad);
  read("data", options.data);
  return make<FailOnNonNumber>(options);
}

BuiltIn skip_spikes(Options& read) {
  SkipSpikesOptions options;
  read("deviations", options.deviations);
  read("window", options.window);
  read("most_in_a_row", options.most_in_a_row);
  read("loss", options.loss);
  return make<SkipSpikes>(options);
}

BuiltIn flight_recorder(Options& read, const std::string& folder) {
  FlightRecorderOptions options;
  read("steps", options.steps);
  read("most_files", options.most_files);
  return make<FlightRecorder>(folder, options);
}

BuiltIn hdf5_reporter(Options& read, const std::string& path) {
  Hdf5Options options;
  read("overwrite", options.overwrite);
  read("commit_interval", options.commit_interval);
  read("compress", options.compress);
  return make<Hdf5Reporter>(path, options);
}

BuiltIn log_report(Options& read, const std::string& path) {
  LogOptions options;
  read("window", options.window);
  read("keys", options.keys);
  read("overwrite", options.overwrite);
  return make<LogReport>(path, options);
}

BuiltIn print_report(Options& read) {
  std::vector<std::string> keys;
  PrintOptions options;
  read("keys", keys);
  read("window", options.window);
  return make<PrintReport>(keys, options);
}

BuiltIn plot_report(Options& read, const std::string& path) {
  std::vector<std::string> keys;
  PlotReportOptions options;
  read("keys", keys);
  read("window", options.window);
  read("log_scale", options.log_scale);
  return make<PlotReport>(path, keys, options);
}

BuiltIn tensorboard_reporter(Options& read, const std::string& folder) {
  TensorBoardOptions options;
  read("keys", options.keys);
  read("overwrite", options.overwrite);
  read("table_interval", options.table_interval);
  read("tensors", options.tensors);
  return make<TensorBoardReporter>(folder, options);
}

BuiltIn built_in(const std::string& kind, const nb::dict& fields) {
  Options read{fields};
  const auto path = [&](const char* name) { return std::string{nb::cast<nb::bytes>(fields[name]).c_str()}; };
  if (kind == "ParameterStatistics") return parameter_statistics(read);
  if (kind == "ActivationStatistics") return activation_statistics(read);
  if (kind == "HealthCheck") return health_check(read, nb::cast<nb::dict>(fields["thresholds"]));
  if (kind == "FailOnNonNumber") return fail_on_non_number(read);
  if (kind == "SkipNonFinite") return make<SkipNonFinite>();
  if (kind == "SkipSpikes") return skip_spikes(read);
  if (kind == "StopOnSignal") return make<StopOnSignal>();
  if (kind == "FlightRecorder") return flight_recorder(read, path("folder"));
  if (kind == "Hdf5Reporter") return hdf5_reporter(read, path("path"));
  if (kind == "LogReport") return log_report(read, path("path"));
  if (kind == "PrintReport") return print_report(read);
  if (kind == "PlotReport") return plot_report(read, path("path"));
  if (kind == "TensorBoardReporter") return tensorboard_reporter(read, path("folder"));
  throw ArgumentError{"There is no built-in extension " + in_quotes(kind) + "."};
}

}  // namespace

void bind_built_in(nb::module_& module) {
  nb::class_<BuiltIn>(module, "BuiltIn").def_static("make", built_in).def("is_reporter", [](const BuiltIn& part) {
    return part.reporter != nullptr;
  });

  using Seconds = std::chrono::duration<double>;
  const auto interval = [](std::optional<std::int64_t> count) { return count ? iterations(*count) : each_report(); };
  nb::class_<Trigger>(module, "Trigger")
      .def_static("every", [](std::int64_t count) { return every(iterations(count)); })
      .def_static("every_seconds", [](double seconds) { return every(Seconds{seconds}); })
      .def_static("after", [](std::int64_t count) { return after(iterations(count)); })
      .def_static("once", [] { return once(); })
      .def_static("when", python_trigger)
      .def_static("any_of", any_of)
      .def_static("manual_schedule",
                  [](const std::vector<std::int64_t>& counts) {
                    std::vector<Interval> points;
                    std::ranges::transform(counts, std::back_inserter(points), iterations);
                    return manual_schedule(points);
                  })
      .def_static(
          "best_value",
          [=](const std::string& key, bool maximize, std::optional<std::int64_t> check) {
            return maximize ? max_value(key, interval(check)) : min_value(key, interval(check));
          },
          nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace spotter::python
