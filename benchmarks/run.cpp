// bench_run FOLDER: what the loop and the report cost as a run grows, as a Markdown table. It leaves reports there
// for compare.py to time the tools on. `bench_run FILE.h5` prints the CPU seconds that reading all of a report takes.

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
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

/// Of all threads. Other programs on the machine hardly change it.
template <class Work>
double cpu_seconds(Work work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

double resident_megabytes() {
  double pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * static_cast<double>(getpagesize()) / 1e6;
}

void print(std::string_view what, std::string_view result) { fmt::print("| {} | {} |\n", what, result); }

double thread_milliseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return 1e3 * static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_nsec);
}

/// Commits after every `rows` rows, and notes the CPU time of that and the memory in use.
class Timed final : public Reporter {
 public:
  Timed(const fs::path& path, std::int64_t rows, bool compress)
      : report_{path, {.commit_interval = 1e9, .compress = compress}}, rows_{rows} {}

  void open(const RunDescription& run) override { report_.open(run); }
  void close() override { report_.close(); }
  void write(const Row& row) override {
    report_.write(row);
    if (row.progress.iteration % rows_ != 0) return;
    const double start = thread_milliseconds();
    report_.commit();
    milliseconds_.push_back(thread_milliseconds() - start);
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
  const double seconds = cpu_seconds([&] {
    for (std::int64_t count = 0; count < million; ++count) manager.step(step);
  });
  print("A step with ten idle extensions",
        fmt::format("{:.2f} µs; memory grows by {:.1f} MB in a million steps", seconds, resident_megabytes() - before));
}

std::string commits(const fs::path& path, int tensors, std::int64_t steps, std::int64_t sample_every,
                    std::int64_t commit_every, bool compress = false) {
  ExtensionManager manager{tiny_parameters(tensors), {.length = iterations(steps)}};
  manager.extend(ParameterStatistics{}, {.trigger = every(iterations(sample_every))});
  const Timed& timed = manager.extend(Timed{path, commit_every, compress});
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

/// Writes the default statistics of tensors that are new in each step, and returns the report's bytes.
double report_bytes(const fs::path& path, int tensors, std::int64_t steps, const Hdf5Options& options) {
  nn::Random random;
  const Tensor all = Tensor::zeros({2 * tensors, 32});
  std::vector<Parameter> parameters;
  for (std::int64_t row = 0; row < 2 * tensors; row += 2)
    parameters.push_back({fmt::format("block{}/W", row / 2), all.rows(row, row + 1), all.rows(row + 1, row + 2)});
  ExtensionManager manager{parameters, {.length = iterations(steps)}};
  manager.extend(ParameterStatistics{});
  manager.extend(Hdf5Reporter{path, options});
  while (manager.running()) manager.step([&](Context&) { all.copy_from(random.normal(all.shape())); });
  manager.finish();
  return static_cast<double>(fs::file_size(path));
}

std::string bytes_for_each(const fs::path& folder, const Hdf5Options& options) {
  const auto each = [&](int tensors, std::int64_t steps) {
    fs::remove(folder / "bytes.h5");
    return report_bytes(folder / "bytes.h5", tensors, steps, options) / static_cast<double>(tensors * steps);
  };
  return fmt::format("{:.0f} and {:.0f}", each(300, 128), each(3000, 32));
}

/// Ten steps that report so many numbers, or ten more if it resumes.
double run_with_keys(const fs::path& folder, int keys) {
  return cpu_seconds([&] {
    ExtensionManager manager{std::vector<Parameter>{}};
    manager.extend(Snapshot{folder, {.autoload = true}}, {.trigger = every(iterations(10))});
    manager.extend(Hdf5Reporter{folder / "report.h5", {.commit_interval = 1e9}});
    for (int step = 0; step < 10; ++step) {
      manager.step([&](Context& context) {
        for (int key = 0; key < keys; ++key) context.report(fmt::format("key{}", key), key);
      });
    }
  });
}

std::string runs_with_keys(const fs::path& folder) {
  const auto one = [&](int keys) { return run_with_keys(folder / fmt::format("keys{}", keys), keys); };
  return fmt::format("{:.2f}, {:.2f} and {:.2f} s", one(300), one(3000), one(10'000));
}

double save_snapshots(const fs::path& folder, std::int64_t count) {
  return cpu_seconds([&] {
    ExtensionManager manager{std::vector<Parameter>{}, {.length = iterations(count)}};
    manager.extend(Snapshot{folder}, {.trigger = every(iterations(1))});
    while (manager.running()) manager.step(report_loss);
  });
}

void read_all(const fs::path& path) {
  const ReportReader report{path};
  for (const ReportColumn& column : report.columns()) static_cast<void>(report.read(column.key));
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
  if (folder.extension() == ".h5") {
    fmt::print("{}\n", cpu_seconds([&] { read_all(folder); }));
    return 0;
  }
  fmt::print("| Case | Result |\n|---|---|\n");
  idle_loop();
  print("A commit of 1,000 steps, in a run of a million", commits(folder / "long.h5", 8, million, 10, 1000));
  print("A commit of 10 steps of 2,000 tensors, in a run of 1,000", commits(folder / "many.h5", 2000, 1000, 1, 10));
  print("The same, with `compress`", commits(folder / "packed.h5", 2000, 1000, 1, 10, true));
  print("A commit for every row", on_disk(folder / "fast.h5", false));
  print("The same, with 3 ms added to each sync", on_disk(folder / "slow.h5", true));
  print("A report's bytes for each tensor and step, at 300 and 3,000 tensors", bytes_for_each(folder, {}));
  print("The same, with a commit for every row", bytes_for_each(folder, {.commit_interval = 0}));
  print("The same, with `compress`", bytes_for_each(folder, {.compress = true}));
  print("The same, with both", bytes_for_each(folder, {.commit_interval = 0, .compress = true}));
  print("A report of one step, of 3,000 and 30,000 tensors",
        fmt::format("{:.1f} and {:.1f} MB", report_bytes(folder / "one.h5", 3000, 1, {}) / 1e6,
                    report_bytes(folder / "one_wide.h5", 30'000, 1, {}) / 1e6));
  print("300 and 3,000 snapshots with `keep = 0`",
        fmt::format("{:.2f} and {:.2f} s", save_snapshots(folder / "few", 300), save_snapshots(folder / "all", 3000)));
  print("Ten steps of 300, 3,000 and 10,000 keys", runs_with_keys(folder));
  print("A resume of each, and ten more steps", runs_with_keys(folder));
  report_bytes(folder / "check300.h5", 300, 1000, {});
  report_bytes(folder / "check3000.h5", 3000, 256, {});
  report_bytes(folder / "check30000.h5", 30'000, 32, {});
  commits(folder / "wide.h5", 300, 100'000, 10, 1000);
}
