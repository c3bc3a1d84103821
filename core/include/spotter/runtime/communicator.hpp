#pragma once

#include <cstdint>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/tensor.hpp>
#include <string>
#include <string_view>

namespace spotter {

/// One of `count` nearly equal shares of something, such as a rank's share of a batch.
struct Part {
  int index = 0;
  int count = 1;

  /// Its items are [begin(total), end(total)). The first parts are the longer ones.
  [[nodiscard]] std::int64_t begin(std::int64_t total) const {
    return total / count * index + (index < total % count ? index : total % count);
  }
  [[nodiscard]] std::int64_t end(std::int64_t total) const { return Part{index + 1, count}.begin(total); }
};

enum class Reduction : std::uint8_t { sum, max };

/// Another rank has failed or left. The message has its rank and its own message.
class SPOTTER_API RankError : public Error {
 public:
  using Error::Error;
};

/// The processes of one job. This base class is a job of one; <spotter/distributed.hpp> makes the others.
///
/// Every rank makes the same collective calls in the same order, from one thread. They work in place on contiguous
/// tensors, and leave the same bits on every rank. On a GPU they may only queue work on the tensor's stream. They throw
/// RankError instead of waiting for a rank that has failed.
class SPOTTER_API Communicator {
 public:
  virtual ~Communicator() = default;

  [[nodiscard]] virtual int rank() const { return 0; }
  [[nodiscard]] virtual int size() const { return 1; }
  /// Among the ranks on this machine.
  [[nodiscard]] virtual int local_rank() const { return rank(); }
  [[nodiscard]] Part part() const { return {rank(), size()}; }

  /// Of float32, float64 or int64. An override throws for a Reduction that it does not know.
  virtual void all_reduce(const TensorView& /*values*/, Reduction /*reduction*/) { expect_alone("all_reduce"); }
  /// Gives every rank the values of rank 0.
  virtual void broadcast(const TensorView& /*values*/) { expect_alone("broadcast"); }

  /// Tells the other ranks that this one has failed. No collective call works after that. Does not block.
  virtual void abandon(std::string_view /*message*/) noexcept {}
  /// After a failure, waits a limited time for the other ranks to call this too. A launcher ends them all as soon as
  /// one exits, so this is their time to close their files.
  virtual void leave() noexcept {}

 private:
  void expect_alone(const std::string& call) const {
    if (size() > 1) throw ArgumentError{"A Communicator of several ranks must override " + call + "()."};
  }
};

}  // namespace spotter
