#include "statistics/count_request.hpp"

#include <memory>
#include <utility>

#include "statistics/bins.hpp"
#include "statistics/cpu/reader.hpp"

namespace spotter::detail::statistics {
namespace {

template <class T>
void count_shard(const CountRequest& shard, std::span<const Window> windows, cpu::Desk& desk, double* counters) {
  const cpu::Crew crew{{&desk, 1}, nullptr, nullptr, 0};
  cpu::Reader<T> reader{shard.input, crew};
  const Bins bins{shard.min, shard.max, std::max(shard.bins, 1)};
  reader.sweep([&](std::span<const T> values, T*, cpu::Tally&, cpu::Desk&) -> std::size_t {
    double* next = counters;
    for (const Window& window : windows)
      reader.run().count_digits(values, window, std::exchange(next, next + Window::counters));
    if (shard.bins == 0) return 0;
    for (const T value : values) {
      if (std::isfinite(value)) ++next[bins.index(value)];
    }
    return 0;
  });
}

}  // namespace

int counting_workers(const EngineOptions& options) {
  constexpr int most_workers = 16;
  return std::min(options.threads > 0 ? options.threads : available_cores(), most_workers);
}

void count_on_cpu(const std::vector<CountRequest>& shards, const std::vector<Window>& windows, double* counters,
                  const EngineOptions& options) {
  const int workers = counting_workers(options);
  const auto desks = std::make_unique_for_overwrite<cpu::Desk[]>(workers);
  parallel_for(std::ssize(shards), workers, [&](std::int64_t index, int worker) {
    const CountRequest& shard = shards[index];
    (is_wide(shard.input.dtype)
         ? count_shard<double>
         : count_shard<float>)(shard, std::span{windows}.subspan(shard.first_window, shard.window_count), desks[worker],
                               counters + shard.first_counter);
  });
}

}  // namespace spotter::detail::statistics
