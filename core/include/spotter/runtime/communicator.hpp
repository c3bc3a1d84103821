#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <span>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/tensor.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spotter {

/// One of `count` nearly equal shares of something, such as a rank's share of a batch.
struct Part {
  /// Which share it is, from 0 to `count` - 1.
  int index = 0;
  /// How many shares there are.
  int count = 1;

  /// Its items are [begin(total), end(total)). The first parts are the longer ones.
  [[nodiscard]] std::int64_t begin(std::int64_t total) const {
    return total / count * index + (index < total % count ? index : total % count);
  }
  /// One past its last item, out of `total`.
  [[nodiscard]] std::int64_t end(std::int64_t total) const { return Part{index + 1, count}.begin(total); }
};

/// How the ranks' values are combined, element by element.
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
/// RankError instead of waiting for a rank that has failed. A derived class needs only all_reduce() and broadcast().
class SPOTTER_API Communicator {
 public:
  virtual ~Communicator() = default;

  /// This process's number, from 0 to size() - 1.
  [[nodiscard]] virtual int rank() const { return 0; }
  /// The number of processes in the job.
  [[nodiscard]] virtual int size() const { return 1; }
  /// Among the ranks on this machine.
  [[nodiscard]] virtual int local_rank() const { return rank(); }
  /// This rank's share of work that is split evenly.
  [[nodiscard]] Part part() const { return {rank(), size()}; }

  /// Of float32, float64 or int64. An override throws for a Reduction that it does not know.
  virtual void all_reduce(const TensorView& /*values*/, Reduction /*reduction*/) { expect_alone("all_reduce"); }
  /// Gives every rank the values of rank 0.
  virtual void broadcast(const TensorView& /*values*/) { expect_alone("broadcast"); }
  /// Fills `all` with each rank's `own` in turn. Both are in host memory, and `own` has one size on all ranks. Blocks.
  /// The default uses all_reduce().
  virtual void all_gather(std::span<const std::byte> own, std::span<std::byte> all);

  /// Every rank's value, by rank. This and the other gather() and reduce() calls block, and answer on every rank.
  template <class T>
  requires(std::is_trivially_copyable_v<T> && !std::convertible_to<T, std::string_view>)
      [[nodiscard]] std::vector<T> gather(const T& own) {
    static_assert(!std::same_as<T, bool>, "Use reduce(flag, Reduction::max), or gather an integer.");
    std::vector<T> all(static_cast<std::size_t>(size()), own);
    all_gather(std::as_bytes(std::span<const T>{&own, 1}), std::as_writable_bytes(std::span{all}));
    return all;
  }

  /// Every rank's text, by rank. The lengths may differ.
  [[nodiscard]] std::vector<std::string> gather(std::string_view own);

  /// The sum or the maximum of every rank's number. For a bool, either says whether it is true on any rank.
  template <class T>
  requires std::is_signed_v<T> || std::same_as<T, bool>
  [[nodiscard]] T reduce(T own, Reduction reduction) {
    using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
    Wide value = own;
    all_reduce({&value, dtype_of<Wide>, Shape{1}}, reduction);
    return static_cast<T>(value);
  }

  /// The same for each element of a vector of float, double or int64_t, which has one length on all ranks.
  template <Element T>
  [[nodiscard]] std::vector<T> reduce(std::vector<T> values, Reduction reduction) {
    if (!values.empty()) all_reduce(TensorView{values}, reduction);
    return values;
  }

  /// The same for the given fields of the records under each key. The result has every rank's keys, and a rank that
  /// lacks one contributes a `Record{}`.
  template <class Record>
  [[nodiscard]] std::map<std::string, Record> reduce(std::map<std::string, Record> records, Reduction reduction,
                                                     std::initializer_list<double Record::*> fields) {
    std::string keys;
    for (const auto& entry : records) keys.append(std::to_string(entry.first.size())).append(":").append(entry.first);
    for (std::string& key : keys_to_add(keys)) records.try_emplace(std::move(key));
    std::vector<double> numbers;
    for (const auto& entry : records) {
      for (const auto field : fields) numbers.push_back(entry.second.*field);
    }
    numbers = reduce(std::move(numbers), reduction);
    for (auto next = numbers.begin(); auto& entry : records) {
      for (const auto field : fields) entry.second.*field = *next++;
    }
    return records;
  }

  /// Whether every rank has the same text. Only a hash of it is sent. Blocks.
  [[nodiscard]] bool all_equal(std::string_view text);

  /// Tells the other ranks that this one has failed. No collective call works after that. Does not block.
  virtual void abandon(std::string_view /*message*/) noexcept {}
  /// After a failure, waits a limited time for the other ranks to call this too. A launcher ends them all as soon as
  /// one exits, so this is their time to close their files.
  virtual void leave() noexcept {}

 private:
  /// Takes this rank's keys as "LENGTH:KEY...". Returns those of all ranks, or none if all have the same.
  std::vector<std::string> keys_to_add(std::string_view keys);

  void expect_alone(const std::string& call) const {
    if (size() > 1) throw ArgumentError{"A Communicator of several ranks must override " + call + "()."};
  }
};

}  // namespace spotter
