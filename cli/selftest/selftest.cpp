// spotter selftest: compares a GPU with the CPU, and times it. Each line is printed at once, so that a crash leaves
// them.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <spotter/runtime.hpp>
#include <spotter/runtime/text.hpp>
#include <spotter/statistics/engine.hpp>

#include "commands.hpp"
#include "runtime/gpu_probe.hpp"
#include "selftest/checks.hpp"
#include "selftest/samples.hpp"

namespace spotter::cli {
namespace {

using detail::runtime::gpu_probe;

constexpr int dtype_count = static_cast<int>(DType::uint64) + 1;
constexpr int timed_calls = 3;

void print_line(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

/// Prints a line for each comparison, and keeps the score.
class Scoreboard {
 public:
  void add(std::string_view name, const Agreement& agreement, const std::string& remark = {}) {
    ++lines_;
    compared_ += agreement.compared;
    if (agreement.passed())
      return print_line(fmt::format("ok    {:<20}{:>6} numbers{}", name, agreement.compared, remark));
    ++failed_;
    print_line(fmt::format("FAIL  {:<20}{:>6} numbers, {} wrong\n      {}", name, agreement.compared, agreement.wrong,
                           printable(agreement.first_fault)));
  }

  /// Returns whether all have passed.
  [[nodiscard]] bool finish() const {
    print_line(failed_ > 0 ? fmt::format("FAILED: {} of {} checks", failed_, lines_)
                           : fmt::format("Passed: the GPU and the CPU agree on {} numbers", compared_));
    return failed_ == 0;
  }

 private:
  int lines_ = 0, failed_ = 0;
  std::int64_t compared_ = 0;
};

Agreement on_every_type(const Check& check, const Stream& stream) {
  Agreement agreement;
  for (int index = 0; index < dtype_count; ++index) {
    const auto dtype = static_cast<DType>(index);
    try {
      agreement.compare(dtype, check.run(dtype, stream), check.run(dtype, Device::cpu()));
    } catch (const std::exception& error) {
      agreement.add_fault(dtype, error.what());
    }
  }
  return agreement;
}

/// The least time from a call until the stream is idle again, so that launches count.
template <class Work>
double best_milliseconds(const Stream& stream, Work work) {
  double best = HUGE_VAL;
  for (int call = 0; call < timed_calls; ++call) {
    stream.synchronize();
    const auto start = std::chrono::steady_clock::now();
    work();
    stream.synchronize();
    best = std::min(best, std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}.count());
  }
  return best;
}

/// Compares the default statistics of one tensor, and returns their time as the end of a line.
std::string time_statistics(DType dtype, int megabytes, const Stream& stream, Agreement& agreement) try {
  const std::int64_t size = megabytes * std::int64_t{1'000'000} / static_cast<std::int64_t>(size_of(dtype));
  const Tensor on_cpu = sample(Values::bell, dtype, size, Device::cpu());
  const Tensor on_gpu = on_cpu.to(stream);
  StatisticsEngine engine;
  std::optional<Statistics> last;
  const double statistics = best_milliseconds(stream, [&] { last = engine.compute({on_gpu}); });
  const double read = best_milliseconds(stream, [&] { gpu_probe().read_once(on_gpu); });
  const std::vector<std::string> names{"the timed tensor"};
  agreement.compare(dtype, results_of(last.value(), names), results_of(engine.compute({on_cpu}), names));
  return fmt::format("  {:.3f} ms, {:.1f} x one read at {:.3g} GB/s", statistics, statistics / read, megabytes / read);
} catch (const OutOfMemoryError& error) {
  throw OutOfMemoryError{fmt::format("{} Give selftest fewer --megabytes.", error.what())};
} catch (const std::exception& error) {
  agreement.add_fault(dtype, error.what());
  return {};
}

}  // namespace

bool selftest(const SelftestFlags& flags) {
  print_line(fmt::format("spotter {} selftest", version()));
  const Stream stream = Stream::create(Device::cuda(flags.gpu));
  print_line(gpu_probe().describe(stream.device()));
  Scoreboard scoreboard;
  for (const Check& check : all_checks()) scoreboard.add(check.name, on_every_type(check, stream));
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float8_e4m3}) {
    Agreement agreement;
    const std::string time = time_statistics(dtype, flags.megabytes, stream, agreement);
    scoreboard.add(fmt::format("{} MB {}", flags.megabytes, name_of(dtype)), agreement, time);
  }
  return scoreboard.finish();
}

}  // namespace spotter::cli
