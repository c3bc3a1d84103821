#pragma once

// A job whose ranks are threads, for the selftest and for tests that need no MPI. It has only the two calls that every
// Communicator has.

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <spotter/runtime.hpp>

namespace spotter::detail::runtime {

class ThreadRank final : public Communicator {
 public:
  struct Job {
    std::vector<Tensor> sent;
    std::mutex mutex{};
    std::condition_variable changed{};
    std::int64_t arrivals = 0;
    std::string failure{};
  };

  ThreadRank(Job& job, int rank) : job_{&job}, rank_{rank} {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return static_cast<int>(job_->sent.size()); }

  void broadcast(const TensorView& values) override { values.copy_from(exchange(values)[0]); }

  void all_reduce(const TensorView& values, Reduction reduction) override {
    if (values.dtype() == DType::int64) return combine<std::int64_t>(values, reduction);
    values.dtype() == DType::float32 ? combine<float>(values, reduction) : combine<double>(values, reduction);
  }

  void abandon(std::string_view message) noexcept override {
    const std::lock_guard lock{job_->mutex};
    if (job_->failure.empty()) job_->failure = message;
    job_->changed.notify_all();
  }

 private:
  template <class T>
  void combine(const TensorView& values, Reduction reduction) {
    const std::vector<Tensor> all = exchange(values);
    std::vector<T> result = all[0].to_host<T>();
    // Unsigned, so that the counts of a faulty GPU can overflow.
    using Sum = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    for (const Tensor& other : std::span{all}.subspan(1)) {
      std::ranges::transform(result, other.to_host<T>(), result.begin(), [&](T a, T b) {
        return reduction == Reduction::sum ? static_cast<T>(static_cast<Sum>(a) + static_cast<Sum>(b)) : std::max(a, b);
      });
    }
    values.copy_from(Tensor::from(result, values.shape()));
  }

  std::vector<Tensor> exchange(const TensorView& values) {
    std::unique_lock lock{job_->mutex};
    job_->sent[rank_] = values.clone();
    wait_for_all(lock);
    std::vector<Tensor> all = job_->sent;
    wait_for_all(lock);
    for (const Tensor& other : all) {
      if (other.shape() != values.shape() || other.dtype() != values.dtype()) throw Error{"The calls do not match."};
    }
    return all;
  }

  void wait_for_all(std::unique_lock<std::mutex>& lock) {
    const std::int64_t goal = (job_->arrivals++ / size() + 1) * size();
    job_->changed.notify_all();
    job_->changed.wait(lock, [&] { return job_->arrivals >= goal || !job_->failure.empty(); });
    if (job_->arrivals < goal) throw RankError{job_->failure};
  }

  Job* job_;
  int rank_;
};

using Rank = std::shared_ptr<Communicator>;

/// Runs `program(rank)` on each of `count` threads, and returns the results by rank.
template <class Program>
auto on_ranks(int count, Program program) {
  using Result = std::invoke_result_t<Program, const Rank&>;
  ThreadRank::Job job{std::vector<Tensor>(count)};
  std::vector<std::future<Result>> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.push_back(std::async(std::launch::async, [&, rank = std::make_shared<ThreadRank>(job, index)] {
      try {
        Result result = program(rank);
        rank->abandon("A rank has ended.");
        return result;
      } catch (const std::exception& error) {
        rank->abandon(error.what());
        throw;
      }
    }));
  }
  std::vector<Result> results;
  results.reserve(count);
  for (std::future<Result>& thread : threads) results.push_back(thread.get());
  return results;
}

}  // namespace spotter::detail::runtime
