#pragma once

#include <algorithm>
#include <array>
#include <barrier>
#include <future>
#include <spotter/runtime/communicator.hpp>

namespace spotter::cli {

/// One rank of a job whose two ranks are threads.
class ThreadRank final : public Communicator {
 public:
  /// Runs `program(ranks)` on both, and returns the result of rank 0.
  template <class Program>
  static auto run(Program program) {
    Job job;
    const auto on_rank = [&](int index) {
      ThreadRank own{job, index};
      return program(own);
    };
    auto second = std::async(std::launch::async, on_rank, 1);
    try {
      auto result = on_rank(0);
      second.get();
      return result;
    } catch (const RankError&) {
      // The other rank's error is the cause.
      if (second.valid()) second.get();
      throw;
    }
  }

  ThreadRank(const ThreadRank&) = delete;
  ThreadRank& operator=(const ThreadRank&) = delete;

  ~ThreadRank() override {
    job_->ended = true;
    job_->barrier.arrive_and_drop();
  }

  [[nodiscard]] int rank() const override { return index_; }
  [[nodiscard]] int size() const override { return 2; }

  void all_reduce(const TensorView& values, Reduction reduction) override {
    values.dtype() == DType::int64 ? combine<std::int64_t>(values, reduction) : combine<double>(values, reduction);
  }

 private:
  struct Job {
    std::barrier<> barrier{2};
    std::atomic<bool> ended = false;
    std::array<Tensor, 2> sent;
  };

  ThreadRank(Job& job, int index) : job_{&job}, index_{index} {}

  template <class T>
  void combine(const TensorView& values, Reduction reduction) {
    std::vector<T> own = values.to_host<T>();
    job_->sent[index_] = Tensor::from(own, values.shape());
    job_->barrier.arrive_and_wait();
    if (job_->ended) throw RankError{"The other rank has ended."};
    const Tensor other = job_->sent[1 - index_];
    job_->barrier.arrive_and_wait();
    if (other.shape() != values.shape()) throw RankError{"The ranks made different calls."};
    // Unsigned, so that the counts of a faulty GPU can overflow.
    using Sum = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    std::ranges::transform(own, other.to_host<T>(), own.begin(), [&](T a, T b) {
      return reduction == Reduction::sum ? static_cast<T>(static_cast<Sum>(a) + static_cast<Sum>(b)) : std::max(a, b);
    });
    values.copy_from(TensorView{own}.reshape(values.shape()));
  }

  Job* job_;
  int index_;
};

}  // namespace spotter::cli
