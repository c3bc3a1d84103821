// Shares the tensors of a call, and its scratch memory, among threads.

#include <numeric>

#include "runtime/cpu/denormals.hpp"
#include "statistics/cpu/measure.hpp"
#include "statistics/keys.hpp"

namespace spotter::detail::statistics::cpu {
namespace {

/// More threads would gain nothing, since memory is the limit, and would pass the bound on scratch.
constexpr int most_workers = 32;

/// Waking a thread takes about as long as measuring this many elements.
constexpr std::int64_t elements_worth_a_worker = 100'000;

/// Each of the two buffers may have this much beside a tenth of the input.
constexpr std::size_t buffer_allowance = std::size_t{8} << 20;

class Plan final : public DevicePlan {
 public:
  Plan(const std::vector<Input>& inputs, const Request& request, const EngineOptions& options)
      : inputs_{inputs}, request_{request}, order_(inputs.size()) {
    std::int64_t elements = 0;
    std::size_t bytes = 0;
    std::size_t shard_bytes = 0;
    std::size_t largest_decoded = 0;
    for (const Input& input : inputs) {
      elements += input.size;
      bytes += bytes_of(input);
      if (input.notes != nullptr) shard_bytes += bytes_of(input);
      if (is_worth_counting(input)) continue;
      largest_decoded = std::max(largest_decoded, input.size * (is_wide(input.dtype) ? sizeof(double) : sizeof(float)));
    }
    const int threads = std::min(options.threads > 0 ? options.threads : available_cores(), most_workers);
    workers_ = static_cast<int>(std::clamp<std::int64_t>(elements / elements_worth_a_worker, 1, threads));

    std::iota(order_.begin(), order_.end(), 0);
    std::stable_sort(order_.begin(), order_.end(),
                     [&](auto a, auto b) { return bytes_of(inputs[a]) > bytes_of(inputs[b]); });
    // A tensor that would keep one worker busy for half the call is shared among all, if it has blocks to share.
    const auto is_shared = [&](const Input& input) {
      return bytes_of(input) > bytes / (2 * workers_) && blocks_of(input) > 1;
    };
    while (workers_ > 1 && shared_ < order_.size() && is_shared(inputs[order_[shared_]])) ++shared_;

    // Room for a whole tensor speeds up only rare cases, and shards have better use for it.
    if (shard_bytes > 0) largest_decoded = largest_decoded / 5 + (std::size_t{1} << 20);
    const std::size_t needed = request.fractions.empty() ? 0 : largest_decoded;
    const std::size_t room = std::min(needed, (bytes / 10 + buffer_allowance) / workers_);
    buffer_bytes_ = (room / 64 + 1) * 64 + slack * sizeof(double);
    // Excerpts of shards get what the buffers leave of the bound.
    excerpt_bytes_ = std::min(shard_bytes, bytes / 4 + 2 * buffer_allowance - 2 * room * workers_);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return workers_bytes() + excerpt_bytes_; }

  void run(std::byte* scratch, double* records) override {
    const Workers all = Workers::in(scratch, workers_, buffer_bytes_);
    ExcerptRoom room{{scratch + workers_bytes(), excerpt_bytes_}};
    const auto measure_one = [&](std::size_t place, const Workers& by) {
      measure(inputs_[order_[place]], request_, by, room, records + order_[place] * request_.layout().width());
    };

    const KeepDenormals ieee;
    for (std::size_t place = 0; place < shared_; ++place) measure_one(place, all);
    parallel_for(static_cast<std::int64_t>(order_.size() - shared_), workers_,
                 [&](std::int64_t index, int worker) { measure_one(shared_ + index, all.only(worker)); });
  }

 private:
  static std::size_t bytes_of(const Input& input) { return input.size * size_of(input.dtype); }

  [[nodiscard]] std::size_t workers_bytes() const { return Workers::scratch_bytes(workers_, buffer_bytes_); }

  std::vector<Input> inputs_;
  Request request_;
  /// Indices of the inputs, largest first. The first `shared_` of them take all workers at once.
  std::vector<std::size_t> order_;
  std::size_t shared_ = 0;
  int workers_ = 1;
  /// Of one of a worker's two buffers.
  std::size_t buffer_bytes_ = 0;
  std::size_t excerpt_bytes_ = 0;
};

class Backend final : public StatisticsBackend {
 public:
  std::unique_ptr<DevicePlan> prepare(const std::vector<Input>& inputs, const Request& request, const Stream&,
                                      const EngineOptions& options) override {
    return std::make_unique<Plan>(inputs, request, options);
  }
};

}  // namespace
}  // namespace spotter::detail::statistics::cpu

spotter::detail::statistics::StatisticsBackend& spotter::detail::statistics::cpu_statistics() {
  static cpu::Backend backend;
  return backend;
}
