#include "runtime/cpu/threads.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "runtime/cpu/denormals.hpp"

namespace spotter::detail::runtime {
namespace {

/// Threads that sleep when idle: spinning ones would take cores from the BLAS library's. Never destroyed, because
/// joining at exit would hang in a forked child.
boost::asio::thread_pool& pool() {
  static auto* const threads = new boost::asio::thread_pool(std::max(available_cores() - 1, 1));
  return *threads;
}

/// The caller waits for tasks and not for threads, so a thread that wakes late finds nothing and delays nobody.
class Loop {
 public:
  Loop(std::int64_t count, const std::function<void(std::int64_t, int)>& task) : count_{count}, task_{task} {}

  void work(int worker) {
    const KeepDenormals ieee;
    std::int64_t done = 0;
    for (std::int64_t index = next_++; index < count_; index = next_++, ++done) task_(index, worker);
    const std::lock_guard lock{mutex_};
    done_ += done;
    if (done_ == count_) finished_.notify_one();
  }

  void wait() {
    std::unique_lock lock{mutex_};
    finished_.wait(lock, [&] { return done_ == count_; });
  }

 private:
  const std::int64_t count_;
  const std::function<void(std::int64_t, int)>& task_;
  std::atomic<std::int64_t> next_ = 0;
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
  for (int worker = 1; worker < std::min<std::int64_t>(workers, count); ++worker) {
    boost::asio::post(pool(), [loop, worker] { loop->work(worker); });
  }
  loop->work(0);
  loop->wait();
}

}  // namespace spotter::detail::runtime
