#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <mutex>
#include <spotter/extensions/stop_on_signal.hpp>

namespace spotter {
namespace {

constexpr std::array<int, 2> signals = {SIGINT, SIGTERM};

// Handlers belong to the process, so all runs that are going on share them.
std::atomic<int> arrived = 0;
std::atomic<std::chrono::steady_clock::time_point> first_arrival;
std::mutex mutex;
int runs = 0;
std::array<struct sigaction, signals.size()> programs_own;
struct sigaction programs_own_for_pipes;

/// The process whose runs installed the handlers.
std::atomic<pid_t> owner = 0;

void note_signal(int signal);

/// Gives a forked child the program's own handlers back, unless the program has since installed others.
void restore_in_child() {
  for (std::size_t index = 0; index < signals.size(); ++index) {
    struct sigaction current {};
    sigaction(signals[index], nullptr, &current);
    if (current.sa_handler == note_signal) sigaction(signals[index], &programs_own[index], nullptr);
  }
  if (arrived.exchange(0) != 0 && runs > 0) sigaction(SIGPIPE, &programs_own_for_pipes, nullptr);
  runs = 0;
}

[[maybe_unused]] const int fork_handlers = pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                                                          [] {
                                                            restore_in_child();
                                                            mutex.unlock();
                                                          });

void note_signal(int signal) {
  // A signal can reach a child before its fork handler has run.
  if (getpid() != owner) {
    restore_in_child();
    std::raise(signal);
    return;
  }
  // Ctrl-C also ends the rest of a pipeline, and the last lines of output must not kill the run while it saves.
  std::signal(SIGPIPE, SIG_IGN);
  const auto now = std::chrono::steady_clock::now();
  if (arrived == 0) first_arrival = now;
  const int earlier = arrived.exchange(signal);
  // timeout(1) signals its child and then its whole group, which is one request.
  if (earlier == 0 || (earlier == signal && now - first_arrival.load() < std::chrono::milliseconds{20})) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

// It runs first, so that the others can see stop_requested() in the last step.
ExtensionOptions StopOnSignal::defaults() const { return {.priority = priority::writer + 100}; }

void StopOnSignal::initialize(Context& /*context*/) {
  const std::lock_guard lock{mutex};
  if (runs++ > 0) return;
  arrived = 0;
  owner = getpid();
  sigaction(SIGPIPE, nullptr, &programs_own_for_pipes);
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (std::size_t index = 0; index < signals.size(); ++index) sigaction(signals[index], &action, &programs_own[index]);
}

void StopOnSignal::run(Context& context) {
  received_ = arrived;
  if (received_ != 0) context.request_stop();
}

void StopOnSignal::finalize(Context& /*context*/) {
  const std::lock_guard lock{mutex};
  received_ = arrived;
  if (--runs > 0) return;
  if (received_ != 0) sigaction(SIGPIPE, &programs_own_for_pipes, nullptr);
  for (std::size_t index = 0; index < signals.size(); ++index) sigaction(signals[index], &programs_own[index], nullptr);
}

}  // namespace spotter
