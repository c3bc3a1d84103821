#include <algorithm>
#include <list>
#include <spotter/runtime/error.hpp>
#include <spotter/statistics/engine.hpp>

#include "statistics/batch.hpp"
#include "statistics/ranks/combine.hpp"

namespace spotter {

using namespace detail::statistics;

namespace {

Tensor allocate_scratch(const DevicePlan& plan, const Stream& stream) {
  return Tensor::empty({static_cast<std::int64_t>(plan.scratch_bytes())}, DType::uint8, stream);
}

void run_plan(DevicePlan& plan, const Tensor& scratch, const Tensor& records) {
  plan.run(static_cast<std::byte*>(scratch.data()), records.data<double>());
}

}  // namespace

struct StatisticsEngine::Impl {
  /// A training step asks a few questions (weights, gradients, updates), and the next step the same ones.
  static constexpr std::size_t most_plans = 16;
  /// Temporary tensors are at new addresses in each step. Their plans displace each other, and so reuse memory.
  static constexpr std::ptrdiff_t most_plans_alike = 4;
  static constexpr std::size_t most_table_bytes = std::size_t{8} << 20;

  struct Prepared {
    Batch::Group group;
    Request request;
    std::unique_ptr<DevicePlan> plan;
  };

  Statistics compute(const Batch& batch) {
    std::vector<Tensor> records;
    for (const Batch::Group& group : batch.groups()) {
      DevicePlan& plan = plan_for(batch, group);
      const Tensor& memory = scratch_for(plan, group.stream);
      run_plan(plan, memory, records.emplace_back(batch.allocate_records(group)));
    }
    return batch.results(records);
  }

  DevicePlan& plan_for(const Batch& batch, const Batch::Group& group) {
    const auto known = std::find_if(plans.begin(), plans.end(), [&](const Prepared& prepared) {
      return prepared.request == batch.request() && prepared.group == group;
    });
    if (known != plans.end()) {
      plans.splice(plans.begin(), plans, known);
    } else {
      std::ptrdiff_t alike = 0;
      plans.remove_if([&](const Prepared& prepared) {
        return prepared.request == batch.request() &&
               std::ranges::equal(prepared.group.inputs, group.inputs, {}, &Input::size, &Input::size) &&
               ++alike >= most_plans_alike;
      });
      while (plans.size() >= most_plans || table_bytes() > most_table_bytes) plans.pop_back();
      plans.push_front({group, batch.request(), batch.prepare(group, options)});
      std::erase_if(scratch, [&](const Tensor& memory) { return !has_plan_on(memory.stream()); });
    }
    return *plans.front().plan;
  }

  const Tensor& scratch_for(const DevicePlan& plan, const Stream& stream) {
    const auto on_stream = [&](const Tensor& memory) { return memory.stream() == stream; };
    const auto held = std::find_if(scratch.begin(), scratch.end(), on_stream);
    if (held != scratch.end() && held->bytes() >= plan.scratch_bytes()) return *held;
    std::erase_if(scratch, on_stream);
    return scratch.emplace_back(allocate_scratch(plan, stream));
  }

  [[nodiscard]] bool has_plan_on(const Stream& stream) const {
    return std::any_of(plans.begin(), plans.end(), [&](const Prepared& known) { return known.group.stream == stream; });
  }

  [[nodiscard]] std::size_t table_bytes() const {
    std::size_t bytes = 0;
    for (const Prepared& prepared : plans) bytes += prepared.plan->table_bytes();
    return bytes;
  }

  EngineOptions options;
  /// The most recently used comes first.
  std::list<Prepared> plans{};
  /// At most one for each stream.
  std::vector<Tensor> scratch{};
};

StatisticsEngine::StatisticsEngine(EngineOptions options) : impl_{std::make_unique<Impl>(Impl{options})} {}
StatisticsEngine::StatisticsEngine(StatisticsEngine&&) noexcept = default;
StatisticsEngine& StatisticsEngine::operator=(StatisticsEngine&&) noexcept = default;
StatisticsEngine::~StatisticsEngine() = default;

Statistics StatisticsEngine::compute(const std::vector<TensorView>& tensors, const StatisticsOptions& options) {
  return impl_->compute({whole(tensors), options});
}

Statistics StatisticsEngine::compute(Communicator& ranks, const std::vector<RankTensor>& tensors,
                                     const StatisticsOptions& options) {
  const auto compute_own = [&](const Batch& batch) { return impl_->compute(batch); };
  if (ranks.size() == 1) return compute_own({tensors, options});
  return Batch::results(combine(ranks, tensors, options, impl_->options, compute_own), options);
}

std::size_t StatisticsEngine::scratch_bytes() const {
  std::size_t bytes = impl_->table_bytes();
  for (const Tensor& memory : impl_->scratch) bytes += memory.bytes();
  return bytes;
}

}  // namespace spotter
