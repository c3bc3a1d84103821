#include "runtime/cpu/threads.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/cpu/denormals.hpp"

namespace spotter::detail::runtime {
namespace {

/// Threads that sleep when idle: spinning ones would take cores from the BLAS library's. Never destroyed, since static
/// objects may use them. A forked child has none of the threads, and maybe a locked queue, so it starts its own.
std::atomic<boost::asio::thread_pool*> current_pool = nullptr;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

boost::asio::thread_pool& pool() {
  boost::asio::thread_pool* existing = current_pool;
  if (existing != nullptr) return *existing;
  auto made = std::make_unique<boost::asio::thread_pool>(std::max(available_cores() - 1, 1));
  return current_pool.compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
}

/// The caller waits for tasks and not for threads, so a thread that wakes late finds nothing and delays nobody.
class Loop {
 public:
  Loop(std::int64_t count, const std::function<void(std::int64_t, int)>& task) : count_{count}, task_{task} {}

  void work(int worker) {
    const KeepDenormals ieee;
    std::int64_t done = 0;
    for (std::int64_t index = next_++; index < count_; index = next_++, ++done) {
      try {
        if (!failed_.load(std::memory_order_relaxed)) task_(index, worker);
      } catch (...) {
        fail();
      }
    }
    const std::lock_guard lock{mutex_};
    done_ += done;
    if (done_ == count_) finished_.notify_one();
  }

  /// Keeps the exception being handled, if it is the first, and skips the tasks that have not started.
  void fail() {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }

  void wait() {
    std::unique_lock lock{mutex_};
    finished_.wait(lock, [&] { return done_ == count_; });
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  const std::int64_t count_;
  const std::function<void(std::int64_t, int)>& task_;
  std::atomic<std::int64_t> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::int64_t done_ = 0;
};

}  // namespace

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void parallel_for(std::int64_t count, int workers, const std::function<void(std::int64_t, int)>& task) {
  if (workers <= 1 || count <= 1) {
    const KeepDenormals ieee;
    for (std::int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  const auto loop = std::make_shared<Loop>(count, task);
  try {
    for (int worker = 1; worker < std::min<std::int64_t>(workers, count); ++worker) {
      boost::asio::post(pool(), [loop, worker] { loop->work(worker); });
    }
  } catch (...) {
    loop->fail();  // Workers may have started, and must finish before `task` goes.
  }
  loop->work(0);
  loop->wait();
}

}  // namespace spotter::detail::runtime
