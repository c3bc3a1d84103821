// bench_run FOLDER: what the loop and the report cost as a run grows, as a Markdown table. It leaves FOLDER/wide.h5,
// a report of 300 tensors and 100,000 steps.

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <spotter/extensions.hpp>
#include <spotter/nn/random.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>
#include <thread>

using namespace spotter;
namespace fs = std::filesystem;

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int64_t million = 1'000'000;
std::atomic<bool> disk_is_slow = false;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

double resident_megabytes() {
  double pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * static_cast<double>(getpagesize()) / 1e6;
}

void print(std::string_view what, std::string_view result) { fmt::print("| {} | {} |\n", what, result); }

/// Commits after every `rows` rows, and notes how long that took and the memory in use.
class Timed final : public Reporter {
 public:
  Timed(const fs::path& path, std::int64_t rows) : report_{path, {.commit_interval = 1e9}}, rows_{rows} {}

  void open(const RunDescription& run) override { report_.open(run); }
  void close() override { report_.close(); }
  void write(const Row& row) override {
    report_.write(row);
    if (row.progress.iteration % rows_ != 0) return;
    const Clock::time_point start = Clock::now();
    report_.commit();
    milliseconds_.push_back(1e3 * seconds_since(start));
    megabytes_.push_back(resident_megabytes());
  }

  /// Medians over the second tenth of the run and the last.
  [[nodiscard]] std::string summary() const {
    const auto median = [](std::vector<double> all, std::size_t tenth) {
      const std::span part = std::span{all}.subspan(tenth * all.size() / 10, all.size() / 10);
      std::ranges::sort(part);
      return part[part.size() / 2];
    };
    return fmt::format("{:.1f} ms and {:.0f} MB early; {:.1f} ms and {:.0f} MB at the end", median(milliseconds_, 1),
                       median(megabytes_, 1), median(milliseconds_, 9), median(megabytes_, 9));
  }

 private:
  Hdf5Reporter report_;
  std::int64_t rows_;
  std::vector<double> milliseconds_, megabytes_;
};

void report_loss(Context& context) { context.report("loss", 1 / static_cast<double>(context.progress().iteration)); }

std::vector<Parameter> tiny_parameters(int count) {
  nn::Random random;
  std::vector<Parameter> parameters;
  parameters.reserve(count);
  for (int index = 0; index < count; ++index) {
    parameters.push_back({fmt::format("block{}/W{}", index / 10, index % 10), random.normal({16}),
                          random.normal({16}, {}, 1.0 / (1 + index))});
  }
  return parameters;
}

void idle_loop() {
  ExtensionManager manager;
  for (int count = 0; count < 10; ++count)
    manager.extend([](Context&) {}, {.trigger = every(iterations(10 * million))});
  const std::function<void(Context&)> step = [](Context& context) { static_cast<void>(context.before_update()); };
  for (int warm = 0; warm < 1000; ++warm) manager.step(step);
  const double before = resident_megabytes();
  const Clock::time_point start = Clock::now();
  for (std::int64_t count = 0; count < million; ++count) manager.step(step);
  print("A step with ten idle extensions", fmt::format("{:.2f} µs; memory grows by {:.1f} MB in a million steps",
                                                       seconds_since(start), resident_megabytes() - before));
}

std::string commits(const fs::path& path, int tensors, std::int64_t steps, std::int64_t sample_every,
                    std::int64_t commit_every) {
  ExtensionManager manager{tiny_parameters(tensors), {.length = iterations(steps)}};
  manager.extend(ParameterStatistics{}, {.trigger = every(iterations(sample_every))});
  const Timed& timed = manager.extend(Timed{path, commit_every});
  while (manager.running()) manager.step(report_loss);
  manager.finish();
  return timed.summary();
}

std::string on_disk(const fs::path& path, bool slow) {
  constexpr std::int64_t steps = 1500;
  disk_is_slow = slow;
  ExtensionManager manager{std::vector<Parameter>{}, {.length = iterations(steps)}};
  manager.extend(Hdf5Reporter{path, {.commit_interval = 0}});
  const Clock::time_point start = Clock::now();
  while (manager.running()) manager.step(report_loss);
  const double seconds = seconds_since(start);
  manager.finish();
  disk_is_slow = false;
  return fmt::format("{:.1f} s for {} steps; {} rows kept", seconds, steps,
                     ReportReader{path}.read("main/loss").size());
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's is a reserved name
extern "C" SPOTTER_API int fdatasync(int file) {
  if (disk_is_slow) std::this_thread::sleep_for(std::chrono::milliseconds{3});
  return static_cast<int>(syscall(SYS_fdatasync, file));
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "Usage: bench_run EMPTY_FOLDER\n");
    return 2;
  }
  const fs::path folder = argv[1];
  fmt::print("| Case | Result |\n|---|---|\n");
  idle_loop();
  print("A commit of 1,000 steps, in a run of a million", commits(folder / "long.h5", 8, million, 10, 1000));
  print("A commit of 10 steps of 2,000 tensors, in a run of 1,000", commits(folder / "many.h5", 2000, 1000, 1, 10));
  print("A commit for every row", on_disk(folder / "fast.h5", false));
  print("The same, with 3 ms added to each sync", on_disk(folder / "slow.h5", true));
  commits(folder / "wide.h5", 300, 100'000, 10, 1000);
}
