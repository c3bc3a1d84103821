#include <fmt/format.h>

#include <algorithm>
#include <ostream>
#include <spotter/extensions/health_check.hpp>
#include <spotter/extensions/snapshot_file.hpp>
#include <spotter/runtime/files.hpp>
#include <spotter/runtime/notice.hpp>
#include <utility>

namespace spotter {
namespace {

/// On a GPU, a check that may stop the run looks this many samples late, so that it does not wait for the device.
constexpr std::size_t lag_to_stop = 32;
/// More than the reporters' queue holds, so that this is never what training waits for.
constexpr std::size_t max_waiting = 1280;
/// One cause shows in many tensors, and not in all of them in the same step.
constexpr std::int64_t quiet_iterations = 100;

/// The finding that a HealthCheck is reporting, and has printed.
thread_local const Finding* own_finding = nullptr;

void report_own(Context& context, const Finding& finding) {
  struct Restore {
    const Finding* earlier;
    ~Restore() { own_finding = earlier; }
  } const restore{std::exchange(own_finding, &finding)};
  context.report(finding);
}

}  // namespace

HealthCheck::HealthCheck(HealthCheckOptions options) : options_{std::move(options)}, diagnosis_{options_.diagnosis} {
  if (options_.action == OnFinding::snapshot_and_stop && options_.folder.empty()) {
    throw ArgumentError{"HealthCheck: snapshot_and_stop needs a folder."};
  }
}

ExtensionOptions HealthCheck::defaults() const { return {.name = "health", .first_rank_only = true}; }

void HealthCheck::initialize(Context& context) {
  if (options_.action == OnFinding::snapshot_and_stop &&
      std::ranges::any_of(context.parameters(), &Parameter::sharded)) {
    throw ArgumentError{
        "HealthCheck: snapshot_and_stop cannot save sharded parameters. Use stop, with a Snapshot on each rank."};
  }
  if (options_.action == OnFinding::snapshot_and_stop) options_.folder = resolve_path(options_.folder);
  // A run that was stopped for a NaN may have saved it, and must not train on with it when it is resumed.
  if (options_.action != OnFinding::warn) diagnosis_.forget_non_finite();
}

void HealthCheck::take(const Context& context) {
  const std::int64_t iteration = context.progress().iteration;
  if (std::exchange(last_taken_, iteration) == iteration || iteration == 0) return;
  const bool has_user_rules = !options_.diagnosis.rules.empty();
  Step& step = waiting_.emplace_back(Step{iteration});
  for (const Observation::Entry& entry : context.observation()) {
    const Value& value = entry.value;
    if (Diagnosis::reads(entry.key, value.shape(), value.axes()) || (has_user_rules && !value.axes().empty()))
      step.values.push_back(entry);
  }
}

void HealthCheck::run(Context& context) {
  print(context.progress().iteration);
  take(context);
  if (context.stream().device().is_cpu()) return examine_all(context);
  const bool warns = options_.action == OnFinding::warn;
  const auto has_arrived = [](const Observation::Entry& entry) { return entry.value.ready(); };
  while (waiting_.size() > (warns ? max_waiting : lag_to_stop) ||
         (warns && !waiting_.empty() && std::ranges::all_of(waiting_.front().values, has_arrived))) {
    examine_oldest(context);
  }
}

void HealthCheck::on_finding(Context& context, const Finding& finding) {
  if ((own_finding != nullptr && *own_finding == finding) || diagnosis_.ignores(finding)) return;
  unprinted_.push_back(finding);
  print(context.progress().iteration);
}

void HealthCheck::before_save(Context& context) { examine_all(context); }
void HealthCheck::on_stop(Context& context) { examine_all(context); }

void HealthCheck::on_error(Context& context, std::exception_ptr /*error*/) {
  // The run is ending anyway, and its state may hold half a step.
  options_.action = OnFinding::warn;
  if (!context.observation().empty()) take(context);
  examine_all(context);
}

void HealthCheck::finalize(Context& context) { print(context.progress().iteration, /*all=*/true); }

void HealthCheck::serialize(const Serializer& fields) { diagnosis_.serialize(fields); }

void HealthCheck::examine_all(Context& context) {
  while (!waiting_.empty()) examine_oldest(context);
}

void HealthCheck::examine_oldest(Context& context) {
  const Step step = std::move(waiting_.front());
  waiting_.pop_front();
  const std::vector<Finding> found = diagnosis_.examine(step.iteration, step.values);
  if (found.empty()) return;
  unprinted_.insert(unprinted_.end(), found.begin(), found.end());
  print(context.progress().iteration);
  const bool are_first = findings_.empty();
  for (const Finding& finding : found) report_own(context, findings_.emplace_back(finding));
  if (options_.action == OnFinding::warn || !are_first) return;
  context.request_stop();
  if (options_.action != OnFinding::snapshot_and_stop) return;
  context.save_state([path = options_.folder / fmt::format("finding_iter_{}.h5", context.progress().iteration)](
                         const SavedState& state) { write_snapshot(path, state); });
}

void HealthCheck::print(std::int64_t iteration, bool all) {
  const auto due = std::ranges::stable_partition(
      unprinted_, [&](const Finding& finding) { return !all && iteration < quiet_until_[finding.rule]; });
  for (const Finding& finding : due) quiet_until_[finding.rule] = iteration + quiet_iterations;
  const std::vector<std::string> lines = detail::health::group_findings(due);
  unprinted_.erase(due.begin(), due.end());
  for (const std::string& line : lines) {
    if (options_.out == nullptr) {
      notice(line);
    } else {
      *options_.out << "spotter: " + line + "\n" << std::flush;
    }
  }
}

}  // namespace spotter
