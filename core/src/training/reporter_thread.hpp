#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <spotter/training/reporter.hpp>
#include <thread>
#include <vector>

#include "training/first_error.hpp"

namespace spotter::detail::training {

/// A run's reporters, and the thread that gives them rows. A reporter that throws gets no further call but close();
/// the others carry on. The public functions are for the training thread.
class ReporterThread {
 public:
  using Item = std::variant<Row, Finding>;
  using Visitor = std::function<void(const std::string& name, Reporter& reporter)>;

  ReporterThread() = default;
  ReporterThread(const ReporterThread&) = delete;
  ReporterThread& operator=(const ReporterThread&) = delete;
  ~ReporterThread() { join(); }

  void add(std::shared_ptr<Reporter> reporter);

  /// Opens each reporter and starts the thread.
  void open(const RunDescription& run);

  /// Whether anyone takes rows.
  [[nodiscard]] bool active() const { return thread_.joinable(); }

  /// Waits while the queue is full.
  void push(Item item);

  /// Throws the first error of a reporter, if there has been one.
  void check();

  /// Waits for the queue to empty, then has each reporter commit. Errors are left for check().
  void commit();

  /// Visits each reporter that has not failed, between the thread's calls.
  void visit(const Visitor& visitor);

  /// Gives out the remaining rows and closes every reporter that was opened.
  void close(FirstError& errors);

 private:
  using Clock = std::chrono::steady_clock;

  struct Slot {
    std::string name;
    std::shared_ptr<Reporter> reporter;
    bool opened = false;
    std::exception_ptr error{};
  };

  struct Load {
    std::int64_t rows = 0;
    std::int64_t cells = 0;

    /// Whether it fills at least this many quarters of the queue.
    [[nodiscard]] bool fills(int quarters) const;
  };

  void work();
  void write(const std::vector<Item>& items);
  void poll_if_due();
  void join();
  template <class Call>
  void call_each(Call call);

  /// Held around every call to a reporter; guards the slots and next_poll_.
  std::mutex call_mutex_;
  std::vector<Slot> slots_;
  std::set<std::string> names_;
  Clock::time_point next_poll_;
  std::atomic<bool> failed_ = false;

  /// Guards everything below.
  std::mutex queue_mutex_;
  std::deque<Item> queue_;
  /// Of the queue and of the rows being written.
  Load load_;
  bool wake_requested_ = false;
  bool closing_ = false;
  std::condition_variable wake_;
  std::condition_variable rows_written_;

  std::thread thread_;
};

}  // namespace spotter::detail::training
