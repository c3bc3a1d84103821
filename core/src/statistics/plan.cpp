#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <spotter/runtime/error.hpp>
#include <spotter/statistics/engine.hpp>

#include "runtime/backend.hpp"
#include "statistics/batch.hpp"

namespace spotter {

using namespace detail::statistics;

namespace {

bool is_captured(const Stream& stream) { return !stream.device().is_cpu() && gpu().is_captured(stream); }

[[noreturn]] void throw_other_device(const Device& tensor, const Device& stream) {
  throw ArgumentError{fmt::format(
      "StatisticsPlan: a stream of {} cannot compute the statistics of a tensor on {}. Make a plan for each "
      "device.",
      stream.name(), tensor.name())};
}

[[noreturn]] void throw_left_out() {
  throw ArgumentError{
      "StatisticsPlan: a CUDA graph is being captured, but not on every tensor's stream, so its replays would leave "
      "the results stale. Call run(stream) with the stream that is being captured."};
}

}  // namespace

struct StatisticsPlan::Impl {
  /// The tensors of one stream.
  struct Part {
    Stream own;
    std::unique_ptr<DevicePlan> plan;
    Tensor scratch, records;
    /// On a GPU, marks the end of the plan's uploads, and of its latest work outside a graph.
    std::shared_ptr<void> prepared;
    /// Where replays run, if that is not `own`.
    std::optional<Stream> captured_on;

    void run(const Stream& stream) {
      const bool moves = stream != own;
      const bool captured = is_captured(stream);
      if (!captured) follow_replays();
      if (moves && captured) {
        // A graph cannot depend on work outside it.
        gpu().wait_beside_capture(prepared.get());
        captured_on = stream;
      } else if (moves) {
        gpu().order(own, stream);
      }
      plan->run_on(stream, static_cast<std::byte*>(scratch.data()), records.data<double>());
      if (captured) return;
      if (moves) gpu().order(stream, own);
      lead_replays();
    }

    /// A later replay must not use the scratch or the records before the work queued so far is done with them.
    void lead_replays() {
      if (prepared) prepared = gpu().mark(own);
      if (captured_on && !is_captured(*captured_on)) gpu().order(own, *captured_on);
    }

    void follow_replays() const {
      if (captured_on && !is_captured(own) && !is_captured(*captured_on)) gpu().order(*captured_on, own);
    }
  };

  Impl(std::vector<TensorView> views, const StatisticsOptions& options)
      : batch{whole(views), options}, tensors{std::move(views)} {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  /// The memory is reused in the order of each part's own stream.
  ~Impl() {
    try {
      for (const Part& part : parts) part.follow_replays();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): CUDA has failed, so no replay runs
    }
  }

  Batch batch;
  std::vector<TensorView> tensors;
  std::vector<Part> parts;
  bool has_run = false;
};

StatisticsPlan::StatisticsPlan(std::vector<TensorView> tensors, const StatisticsOptions& options, EngineOptions engine)
    : impl_{std::make_unique<Impl>(std::move(tensors), options)} {
  for (const Batch::Group& group : impl_->batch.groups()) {
    std::unique_ptr<DevicePlan> plan = impl_->batch.prepare(group, engine);
    const Tensor scratch =
        Tensor::empty({static_cast<std::int64_t>(plan->scratch_bytes())}, DType::uint8, group.stream);
    const Tensor records = impl_->batch.allocate_records(group);
    std::shared_ptr<void> prepared;
    if (!group.stream.device().is_cpu()) {
      // No run leaves NaN as a count, so it shows a graph that was captured and never replayed.
      const std::vector<double> unset(records.size(), std::numeric_limits<double>::quiet_NaN());
      records.copy_from({unset.data(), DType::float64, records.shape()});
      prepared = gpu().mark(group.stream);
    }
    impl_->parts.push_back({group.stream, std::move(plan), scratch, records, prepared, {}});
  }
}

StatisticsPlan::StatisticsPlan(StatisticsPlan&&) noexcept = default;
StatisticsPlan& StatisticsPlan::operator=(StatisticsPlan&&) noexcept = default;
StatisticsPlan::~StatisticsPlan() = default;

void StatisticsPlan::run() {
  const auto captured = std::ranges::find_if(impl_->parts, is_captured, &Impl::Part::own);
  for (const Impl::Part& part : impl_->parts) {
    if (captured == impl_->parts.end()) {
      if (part.prepared && gpu().interrupts_capture(part.prepared.get())) throw_left_out();
    } else if (!is_captured(part.own)) {
      if (part.own.device() != captured->own.device()) throw_other_device(part.own.device(), captured->own.device());
      throw_left_out();
    }
  }
  for (Impl::Part& part : impl_->parts) part.run(part.own);
  impl_->has_run = true;
}

void StatisticsPlan::run(const Stream& stream) {
  for (const Impl::Part& part : impl_->parts) {
    if (part.own.device() != stream.device()) throw_other_device(part.own.device(), stream.device());
    if (is_captured(stream) && part.captured_on.value_or(stream) != stream)
      throw ArgumentError{"StatisticsPlan: it was captured on another stream. Make a plan for each."};
    if (part.prepared && !is_captured(stream) &&
        (is_captured(part.own) || gpu().interrupts_capture(part.prepared.get()))) {
      throw_left_out();
    }
  }
  for (Impl::Part& part : impl_->parts) part.run(stream);
  impl_->has_run = true;
}

Statistics StatisticsPlan::results() const {
  if (!impl_->has_run) throw ArgumentError{"StatisticsPlan: there are no results yet. Call run() first."};
  std::vector<Tensor> records;
  for (const Impl::Part& part : impl_->parts) {
    if (is_captured(part.captured_on.value_or(part.own))) {
      throw ArgumentError{
          "The stream is being captured in a CUDA graph, and of Spotter's calls only StatisticsPlan::run() can be."};
    }
    part.follow_replays();
    records.push_back(part.records);
  }
  Statistics results = impl_->batch.results(records);
  for (Impl::Part& part : impl_->parts) part.lead_replays();
  return results;
}

}  // namespace spotter
