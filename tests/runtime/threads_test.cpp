#include "runtime/cpu/threads.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include "support/test.hpp"

using namespace spotter;
using detail::runtime::parallel_for;

TEST_CASE("An exception in a parallel task reaches the caller once the other tasks have returned") {
  const int thrower = GENERATE(0, 1);
  std::latch both_started{2};
  std::atomic<bool> other_returned = false;
  const auto task = [&](std::int64_t /*index*/, int worker) {
    both_started.arrive_and_wait();
    if (worker == thrower) throw OutOfMemoryError{"in a task"};
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    other_returned = true;
  };
  CHECK_THROWS_AS(parallel_for(2, 2, task), OutOfMemoryError);
  CHECK(other_returned);

  std::atomic<std::int64_t> sum = 0;
  parallel_for(100, 2, [&](std::int64_t index, int /*worker*/) { sum += index; });
  CHECK(sum == 4950);
}

TEST_CASE("A child that was forked beside parallel work has threads of its own") {
  std::latch at_work{2};
  const std::jthread busy{[&](const std::stop_token& stop) {
    parallel_for(2, 2, [&](std::int64_t, int) {
      at_work.count_down();
#ifdef __SANITIZE_ADDRESS__
      // Stay in one loop, since ASan's allocator remains locked in a child if another thread was using it.
      while (!stop.stop_requested()) std::this_thread::yield();
#endif
    });
    while (!stop.stop_requested()) parallel_for(2, 2, [](std::int64_t, int) {});
  }};
  at_work.wait();
  for (int child = 0; child < 20; ++child) {
    if (fork() == 0) {
      alarm(60);
      std::latch both_started{2};
      parallel_for(2, 2, [&](std::int64_t, int) { both_started.arrive_and_wait(); });
      _exit(0);
    }
    int status = 0;
    REQUIRE(wait(&status) > 0);
    REQUIRE(status == 0);
  }
}
