#pragma once

#include <mpi.h>
#include <unistd.h>

#include <functional>
#include <list>
#include <optional>
#include <spotter/runtime/communicator.hpp>
#include <string>

namespace spotter::detail::interop {

/// Throws Error for a failed MPI call.
void check_mpi(int status);

/// Keeps a rank from waiting for one that will never come. Beside the collective calls, ranks send each other messages:
/// that one has failed, or that it has ended after so many calls.
class FailureMonitor {
 public:
  /// A collective call. The monitor lasts until MPI is finalized, by whoever that is, and leaves then.
  static FailureMonitor& over(MPI_Comm comm);

  /// Each acts on every monitor of this process.
  static void abandon_all(std::string_view message) noexcept;
  static void leave_all() noexcept;

  FailureMonitor(const FailureMonitor&) = delete;
  FailureMonitor& operator=(const FailureMonitor&) = delete;

  [[nodiscard]] bool failed() const { return failure_.has_value(); }

  /// Whether this process is a fork of the rank. It must not call MPI, so abandoning and leaving do nothing in it.
  [[nodiscard]] bool is_forked_child() const { return getpid() != process_; }

  /// Sets what leave() calls last, when it is known whether any rank has failed.
  void after_leaving(std::function<void()> callback) { after_leaving_ = std::move(callback); }

  /// Throws RankError if any rank has failed, and Error in a forked child.
  void expect_healthy() const;

  /// Waits for this rank's next collective call, or throws RankError. The call then stays pending for good.
  void await(MPI_Request& request);

  void abandon(std::string_view message) noexcept;

  /// Says that this rank makes no more calls, and waits until all have said so. After a failure, that wait is limited.
  void leave() noexcept;

 private:
  enum Tag : std::uint8_t { failure_tag, leaving_tag };

  explicit FailureMonitor(MPI_Comm comm);

  void announce_leaving() noexcept;
  void send(int rank, Tag tag, const std::string& text);
  void fail_all(const std::string& message);
  void receive_messages();

  pid_t process_ = getpid();
  std::function<void()> after_leaving_;
  MPI_Comm messages_ = MPI_COMM_NULL;
  Part part_;
  /// The collective calls that this rank has completed.
  std::int64_t calls_ = 0;
  /// The fewest calls after which a rank has left, and that rank.
  std::optional<std::pair<std::int64_t, int>> first_to_leave_;
  std::optional<std::string> failure_;
  /// The texts of messages that may still be on their way.
  std::list<std::string> sent_;
  /// From announce_leaving() on.
  std::optional<MPI_Request> all_left_;
  bool left_ = false;
};

}  // namespace spotter::detail::interop
