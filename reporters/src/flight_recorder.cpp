#include <fmt/format.h>

#include <spotter/reporters/flight_recorder.hpp>
#include <spotter/reporters/hdf5_reporter.hpp>
#include <spotter/runtime/files.hpp>
#include <utility>

namespace spotter {

FlightRecorder::FlightRecorder(std::filesystem::path folder, FlightRecorderOptions options)
    : folder_{std::move(folder)}, options_{options} {
  if (options.steps < 1)
    throw ArgumentError{fmt::format("FlightRecorder: steps is {}, but must be at least 1.", options.steps)};
}

// After whoever reports values or findings.
ExtensionOptions FlightRecorder::defaults() const { return {.priority = -50, .first_rank_only = true}; }

void FlightRecorder::initialize(Context& /*context*/) { folder_ = resolve_path(folder_); }

void FlightRecorder::keep(const Context& context) {
  if (context.observation().empty()) return;
  if (!rows_.empty() && rows_.back().progress.iteration == context.progress().iteration) rows_.pop_back();
  rows_.push_back({context.progress(), context.previous(), context.observation()});
  if (std::ssize(rows_) > options_.steps) rows_.pop_front();
}

void FlightRecorder::run(Context& context) {
  keep(context);
  on_stop(context);
}

void FlightRecorder::on_finding(Context& /*context*/, const Finding& finding) {
  if (files_ < options_.most_files) findings_.push_back(finding);
}

void FlightRecorder::on_stop(Context& context) {
  if (!findings_.empty()) write(context);
}

void FlightRecorder::on_error(Context& context, std::exception_ptr /*error*/) {
  keep(context);
  if (!rows_.empty()) write(context);
}

void FlightRecorder::write(const Context& context) {
  ++files_;
  Hdf5Reporter file{folder_ / fmt::format("flight_iter_{}.h5", context.progress().iteration), {.overwrite = true}};
  file.open(
      {.device = context.stream().device(), .hyperparameters = context.hyperparameters(), .id = context.run_id()});
  for (const Finding& finding : std::exchange(findings_, {})) file.on_finding(finding);
  // Reading a value throws if the device has failed, and the earlier steps are then all the more wanted.
  std::exception_ptr failure;
  try {
    for (const Row& row : rows_) file.write(row);
  } catch (...) {
    failure = std::current_exception();
  }
  file.close();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace spotter
