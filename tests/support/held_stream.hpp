#pragma once

// Shows waits and allocations on any GPU, where a simulator's counters are missing.

#include <dlfcn.h>

#include <chrono>
#include <future>
#include <memory>
#include <vector>

#include "support/test.hpp"

namespace spotter::test {

/// Calls a function of the CUDA runtime that Spotter's module has loaded, so that a test need not link it.
template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
  void* const function = dlsym(dlopen("libspotter_cuda.so", RTLD_LAZY | RTLD_NOLOAD), name);
  REQUIRE(function != nullptr);
  REQUIRE(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0);
}

/// Of the current GPU. Other processes change it too, so a test that compares it needs the card to itself.
inline std::size_t free_gpu_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  call_cuda("cudaMemGetInfo", &free, &total);
  return free;
}

/// Blocks a GPU's stream with a host callback. Code that waits for the stream goes on only when the callback gives up.
/// Run the code once before, since loading a kernel may wait, and queue at most a few hundred launches.
class HeldStream {
 public:
  explicit HeldStream(const Stream& stream = device(), std::chrono::milliseconds patience = std::chrono::minutes{1}) {
    if (stream.device().is_cpu()) return;
    auto hold = std::make_unique<std::packaged_task<void()>>(
        [released = release_.get_future(), patience] { released.wait_for(patience); });
    ended_ = hold->get_future();
    void (*const callback)(void*) = [](void* task) {
      (*std::unique_ptr<std::packaged_task<void()>>{static_cast<std::packaged_task<void()>*>(task)})();
    };
    call_cuda("cudaLaunchHostFunc", stream.native_handle(), callback, static_cast<void*>(hold.release()));
  }

  /// Lets the stream go on, as the destructor does. Returns whether it was held until now, so that nothing waited.
  [[nodiscard]] bool release() {
    const bool held = !ended_.valid() || ended_.wait_for(std::chrono::seconds{0}) != std::future_status::ready;
    release_.set_value();
    return held;
  }

 private:
  /// Destroying a promise makes its future ready.
  std::promise<void> release_;
  std::future<void> ended_;
};

/// Checks that the steps of a run from after `first` to `last` neither wait nor allocate. The last two are held, which
/// take fewer launches than a stream can queue.
class WarmSteps {
 public:
  WarmSteps(std::int64_t first, std::int64_t last) : first_{first}, last_{last} {}

  void after(std::int64_t step) {
    if (step == last_ - 2) held_.emplace();
    if (step == last_) never_waited_ = held_.value().release();
    if (step != first_ && step != last_) return;
    usage_.push_back({cuda_counter("main_thread_syncs"), cuda_counter("malloc_calls"), free_gpu_bytes()});
  }

  void check() const {
    CHECK(never_waited_);
    CHECK(usage_.at(0) == usage_.at(1));
  }

 private:
  std::int64_t first_, last_;
  std::optional<HeldStream> held_;
  bool never_waited_ = false;
  std::vector<std::vector<std::optional<std::int64_t>>> usage_;
};

}  // namespace spotter::test
