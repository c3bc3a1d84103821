#include "training/reporter_thread.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "runtime/backend.hpp"
#include "training/keys.hpp"

namespace spotter::detail::training {
namespace {

constexpr std::int64_t max_rows = 1024;
/// 32 MB of doubles. A single larger row is still let in.
constexpr std::int64_t max_cells = std::int64_t{1} << 22;
/// About what a key and its entry take, in doubles.
constexpr std::int64_t cells_per_key = 16;
/// Rows taken from the queue under one lock.
constexpr std::ptrdiff_t batch_rows = 64;
constexpr std::chrono::milliseconds poll_period{50};

std::int64_t cells_of(const ReporterThread::Item& item) {
  const Row* const row = std::get_if<Row>(&item);
  if (row == nullptr) return 0;
  std::int64_t cells = 0;
  for (const auto& entry : row->observation) cells += cells_per_key + entry.value.size();
  return cells;
}

}  // namespace

bool ReporterThread::Load::fills(int quarters) const {
  return rows >= max_rows / 4 * quarters || cells >= max_cells / 4 * quarters;
}

template <class Call>
void ReporterThread::call_each(Call call) {
  for (Slot& slot : slots_) {
    if (!slot.opened || slot.error) continue;
    try {
      call(*slot.reporter);
    } catch (...) {
      slot.error = std::current_exception();
      failed_ = true;
    }
  }
}

void ReporterThread::add(std::shared_ptr<Reporter> reporter) {
  slots_.push_back({claim_name(names_, reporter->name()), std::move(reporter)});
}

void ReporterThread::open(const RunDescription& run) {
  for (Slot& slot : slots_) {
    slot.reporter->open(run);
    slot.opened = true;
  }
  next_poll_ = Clock::now() + poll_period;
  if (slots_.empty()) return;
  thread_ = std::thread{[this, device = run.device] {
    if (!device.is_cpu()) {
      detail::runtime::gpu().make_current(device.index());
      detail::runtime::gpu().ignore_captures();
    }
    work();
  }};
}

void ReporterThread::push(Item item) {
  const std::int64_t cells = cells_of(item);
  std::unique_lock lock{queue_mutex_};
  rows_written_.wait(lock, [this] { return !load_.fills(4); });
  queue_.push_back(std::move(item));
  load_.rows += 1;
  load_.cells += cells;
  // Waking a thread costs more than a short step does, so a few rows wait for the thread's next poll.
  if (wake_requested_ || !load_.fills(1)) return;
  wake_requested_ = true;
  lock.unlock();
  wake_.notify_one();
}

void ReporterThread::check() {
  if (!failed_) return;
  const std::lock_guard lock{call_mutex_};
  for (const Slot& slot : slots_) {
    if (slot.error) std::rethrow_exception(slot.error);
  }
}

void ReporterThread::commit() {
  {
    std::unique_lock lock{queue_mutex_};
    wake_requested_ = true;
    wake_.notify_one();
    rows_written_.wait(lock, [this] { return load_.rows == 0; });
  }
  const std::lock_guard lock{call_mutex_};
  call_each([](Reporter& reporter) { reporter.commit(); });
}

void ReporterThread::visit(const Visitor& visitor) {
  const std::lock_guard lock{call_mutex_};
  for (const Slot& slot : slots_) {
    if (!slot.error) visitor(slot.name, *slot.reporter);
  }
}

void ReporterThread::close(FirstError& errors) {
  join();
  for (Slot& slot : slots_) {
    if (!std::exchange(slot.opened, false)) continue;
    try {
      slot.reporter->close();
    } catch (...) {
      // A full disk fails the closing too, and the first error says so.
      if (!slot.error) slot.error = std::current_exception();
    }
    errors.add(slot.error);
  }
}

void ReporterThread::join() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock{queue_mutex_};
    closing_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void ReporterThread::work() {
  std::vector<Item> rows;
  std::unique_lock lock{queue_mutex_};
  while (!closing_ || !queue_.empty()) {
    if (queue_.empty()) {
      wake_requested_ = false;
      wake_.wait_for(lock, poll_period, [this] { return wake_requested_ || closing_; });
    }
    const auto end = queue_.begin() + std::min(batch_rows, std::ssize(queue_));
    rows.assign(std::make_move_iterator(queue_.begin()), std::make_move_iterator(end));
    queue_.erase(queue_.begin(), end);
    lock.unlock();

    write(rows);
    Load done{std::ssize(rows)};
    for (const Item& row : rows) done.cells += cells_of(row);
    rows.clear();

    lock.lock();
    load_.rows -= done.rows;
    load_.cells -= done.cells;
    rows_written_.notify_one();
  }
}

void ReporterThread::write(const std::vector<Item>& items) {
  for (const Item& item : items) {
    const Row* const row = std::get_if<Row>(&item);
    const std::lock_guard lock{call_mutex_};
    call_each([&](Reporter& reporter) {
      row != nullptr ? reporter.write(*row) : reporter.on_finding(std::get<Finding>(item));
    });
    poll_if_due();
  }
  const std::lock_guard lock{call_mutex_};
  poll_if_due();
}

void ReporterThread::poll_if_due() {
  if (Clock::now() < next_poll_) return;
  call_each([](Reporter& reporter) { reporter.poll(); });
  next_poll_ = Clock::now() + poll_period;
}

}  // namespace spotter::detail::training
