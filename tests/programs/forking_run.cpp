// forking_run FOLDER FORKS: a run that commits every row and saves often, while it forks children that end in every
// way. It fails if one hangs or ends wrongly. With FORKS "orphan", it leaves a child behind and is killed.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <fstream>
#include <iostream>
#include <random>
#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>
#include <thread>

using namespace spotter;
namespace fs = std::filesystem;

namespace {

/// What a child does. The first three need nothing of the training thread's stack.
enum class Ending : std::uint8_t { exit, signal, own_files, unwind, go_on, count };

/// Thrown by a child, through the step and the run's destructor.
struct Unwind {};

class Forker {
 public:
  Forker(fs::path folder, unsigned seed, Ending last) : folder_{std::move(folder)}, random_{seed}, last_{last} {}

  /// Returns true in a child that is to go on as if it were the parent.
  bool fork_one() {
    std::this_thread::sleep_for(std::chrono::microseconds{random_() % 2000});
    const auto ending = static_cast<Ending>(random_() % (static_cast<unsigned>(last_) + 1));
    const pid_t child = fork();
    if (child == 0) {
      act(ending);
      return true;
    }
    if (ending == Ending::signal) kill(child, SIGTERM);
    int status = 0;
    waitpid(child, &status, 0);
    if (status == (ending == Ending::signal ? SIGTERM : 0)) return false;
    std::cerr << "A child of kind " << static_cast<int>(ending) << " ended with status " << status << '\n';
    _exit(1);
  }

 private:
  void act(Ending ending) const {
    alarm(60);
    while (ending == Ending::signal) pause();
    if (ending == Ending::unwind) throw Unwind{};
    if (ending == Ending::go_on) return;
    if (ending == Ending::own_files) {
      const fs::path own = folder_ / "children" / (std::to_string(getpid()) + ".h5");
      write_snapshot(own, {{"who", "child"}});
      if (read_snapshot(own).size() != 1 || !ReportReader{folder_ / "report.h5"}.findings().empty()) _exit(3);
      fs::remove(own);
    }
    std::exit(0);
  }

  fs::path folder_;
  std::mt19937 random_;
  Ending last_;
};

void attach(ExtensionManager& manager, const fs::path& folder, std::ostream& table) {
  manager.extend(StopOnSignal{});
  manager.extend(Snapshot{folder, {.keep = 2, .autoload = true}}, {.trigger = every(iterations(5))});
  manager.extend(Hdf5Reporter{folder / "report.h5", {.commit_interval = 0}});
  manager.extend(LogReport{folder / "log.jsonl", {.window = iterations(1)}});
  manager.extend(TensorBoardReporter{folder / "events"});
  manager.extend(PrintReport{{"iteration"}, {.window = iterations(1)}});
  manager.extend(PrintReport{{"iteration"}, {.window = iterations(1), .out = &table}});
}

void report(Context& context) { context.report("x", static_cast<double>(context.progress().iteration)); }

/// Half of the forks come from the steps, and half from another thread.
void run_with_forks(const fs::path& folder, int forks) {
  fs::create_directories(folder);
  std::ofstream table{folder / "table.txt"};
  ExtensionManager manager{std::vector<Parameter>{}};
  attach(manager, folder, table);
  manager.start();
  std::atomic<bool> side_done = false;
  std::thread{[&] {
    Forker forker{folder, 1, Ending::own_files};
    for (int count = 0; count < forks / 2; ++count) forker.fork_one();
    side_done = true;
  }}.detach();

  Forker forker{folder, 2, Ending::go_on};
  bool is_child = false;
  try {
    for (int count = 0; count < forks / 2 || !side_done; ++count) {
      manager.step([&](Context& context) {
        report(context);
        if (count < forks / 2) is_child = forker.fork_one();
      });
      if (is_child) _exit(4);
    }
  } catch (const ArgumentError&) {
    if (!is_child || manager.running()) throw;
  }
  manager.finish();
}

/// The child lives until its standard input ends.
void leave_orphan(const fs::path& folder) {
  ExtensionManager manager{std::vector<Parameter>{}};
  attach(manager, folder, std::cout);
  for (int count = 0; count < 11; ++count) manager.step(report);
  while (!exists(folder / "snapshot_iter_10.h5")) std::this_thread::yield();
  if (fork() != 0) std::raise(SIGKILL);
  std::cerr << "orphan\n";
  std::cin.get();
  _exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    std::string_view{argv[2]} == "orphan" ? leave_orphan(argv[1]) : run_with_forks(argv[1], std::stoi(argv[2]));
  } catch (const Unwind&) {
    return 0;
  }
}
