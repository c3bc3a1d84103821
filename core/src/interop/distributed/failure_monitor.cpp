#include "interop/distributed/failure_monitor.hpp"

#include <fmt/format.h>

#include <chrono>
#include <thread>
#include <utility>
#include <vector>

namespace spotter::detail::interop {
namespace {

using Clock = std::chrono::steady_clock;

/// After a failure, for the others to finish their step and close their files.
constexpr std::chrono::seconds grace{30};

bool is_done(MPI_Request& request) {
  int done = 0;
  check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  return done != 0;
}

std::vector<FailureMonitor*>& all_monitors() {
  // Never destroyed, since MPI may end after the static objects have.
  static auto* const monitors = new std::vector<FailureMonitor*>;
  return *monitors;
}

}  // namespace

void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, ' ');
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error{fmt::format("MPI failed ({}). Every rank must make the same collective calls.", text.substr(0, length))};
}

FailureMonitor::FailureMonitor(MPI_Comm comm) {
  check_mpi(MPI_Comm_dup(comm, &messages_));
  MPI_Comm_set_errhandler(messages_, MPI_ERRORS_RETURN);
  MPI_Comm_rank(messages_, &part_.index);
  MPI_Comm_size(messages_, &part_.count);
}

FailureMonitor& FailureMonitor::over(MPI_Comm comm) {
  if (all_monitors().empty()) {
    // MPI_Finalize first deletes the attributes of MPI_COMM_SELF, while everything still works.
    const auto on_finalize = [](MPI_Comm, int, void*, void*) {
      leave_all();
      return MPI_SUCCESS;
    };
    int key = 0;
    check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr));
    check_mpi(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr));
  }
  return *all_monitors().emplace_back(new FailureMonitor{comm});
}

void FailureMonitor::abandon_all(std::string_view message) noexcept {
  for (FailureMonitor* const monitor : all_monitors()) monitor->abandon(message);
}

void FailureMonitor::leave_all() noexcept {
  // Another rank may be waiting under any of them.
  for (FailureMonitor* const monitor : all_monitors()) monitor->announce_leaving();
  for (FailureMonitor* const monitor : all_monitors()) monitor->leave();
}

void FailureMonitor::expect_healthy() const {
  if (is_forked_child()) throw Error{"A forked process is not a rank, and cannot make collective calls."};
  if (failure_) throw RankError{*failure_};
}

void FailureMonitor::await(MPI_Request& request) {
  while (!is_done(request)) {
    receive_messages();
    if (!failure_ && first_to_leave_ && first_to_leave_->first <= calls_) {
      fail_all(fmt::format("rank {}: it has ended, while the others still train. Every rank must take the same steps.",
                           first_to_leave_->second));
    }
    expect_healthy();
    std::this_thread::yield();
  }
  ++calls_;
}

void FailureMonitor::abandon(std::string_view message) noexcept {
  try {
    if (!failure_ && !is_forked_child()) fail_all(fmt::format("rank {}: {}", part_.index, message));
  } catch (const Error& error) {
    // MPI itself is broken. The launcher ends the others when this rank exits.
    failure_ = error.what();
  }
}

void FailureMonitor::announce_leaving() noexcept try {
  if (all_left_ || is_forked_child()) return;
  all_left_ = MPI_REQUEST_NULL;
  // Rank 0 passes on what it hears, so the messages grow with the ranks and not with their square.
  for (int rank = 0; !failure_ && rank < (part_.index == 0 ? part_.count : 1); ++rank) {
    if (rank != part_.index) send(rank, leaving_tag, std::to_string(calls_));
  }
  check_mpi(MPI_Ibarrier(messages_, &*all_left_));
} catch (const Error& error) {
  failure_ = error.what();
}

void FailureMonitor::leave() noexcept try {
  if (is_forked_child() || std::exchange(left_, true)) return;
  announce_leaving();
  Clock::time_point healthy = Clock::now();
  for (; !is_done(*all_left_) && Clock::now() - healthy < grace; receive_messages()) {
    if (!failure_) healthy = Clock::now();
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  receive_messages();
  if (after_leaving_) after_leaving_();
} catch (const Error& error) {
  failure_ = error.what();
}

void FailureMonitor::send(int rank, Tag tag, const std::string& text) {
  if (sent_.empty() || sent_.back() != text) sent_.push_back(text);
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Isend(sent_.back().data(), static_cast<int>(text.size()), MPI_CHAR, rank, tag, messages_, &request));
  MPI_Request_free(&request);
}

void FailureMonitor::fail_all(const std::string& message) {
  failure_ = message;
  for (int rank = 0; rank < part_.count; ++rank) {
    if (rank != part_.index) send(rank, failure_tag, message);
  }
}

void FailureMonitor::receive_messages() {
  int waiting = 0;
  MPI_Status status;
  while (check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, messages_, &waiting, &status)), waiting != 0) {
    int length = 0;
    MPI_Get_count(&status, MPI_CHAR, &length);
    std::string text(length, ' ');
    check_mpi(MPI_Recv(text.data(), length, MPI_CHAR, status.MPI_SOURCE, status.MPI_TAG, messages_, MPI_STATUS_IGNORE));
    if (status.MPI_TAG == failure_tag) {
      if (!failure_) failure_ = std::move(text);
    } else if (const std::pair<std::int64_t, int> leaver{std::stoll(text), status.MPI_SOURCE};
               !first_to_leave_ || leaver < *first_to_leave_) {
      first_to_leave_ = leaver;
    }
  }
}

}  // namespace spotter::detail::interop
