#include "support/fork.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <memory>
#include <set>
#include <spotter/runtime/hdf5_mutex.hpp>

namespace spotter::detail::support {
namespace {

/// The mutexes are in the order of locking.
struct Shared {
  std::mutex console;
  std::recursive_mutex hdf5;
  std::mutex descriptors_mutex;
  std::set<int> descriptors;
};

/// Never destroyed: a run that a static object finishes at exit still needs it.
Shared& shared() {
  static auto* const state = new Shared;
  return *state;
}

void before_fork() {
  shared().console.lock();
  shared().hdf5.lock();
  shared().descriptors_mutex.lock();
}

void in_parent() {
  shared().descriptors_mutex.unlock();
  shared().hdf5.unlock();
  shared().console.unlock();
}

void in_child() {
  ++ProcessMark::fork_depth;
  // The numbers stay taken, since their owners may still close them.
  const int nothing = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  for (const int descriptor : shared().descriptors) {
    if (::dup3(nothing, descriptor, O_CLOEXEC) < 0) ::close(descriptor);
  }
  if (nothing >= 0) ::close(nothing);
  shared().descriptors.clear();
  // A recursive mutex knows its owner by a thread id, and the child has a new one.
  std::construct_at(&shared().hdf5);
  shared().descriptors_mutex.unlock();
  shared().console.unlock();
}

[[maybe_unused]] const int handlers_installed = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

std::mutex& console_mutex() { return shared().console; }

int open_private(const char* path, int flags) {
  const std::lock_guard lock{shared().descriptors_mutex};
  const int descriptor = ::open(path, flags | O_CLOEXEC, 0666);
  if (descriptor >= 0) shared().descriptors.insert(descriptor);
  return descriptor;
}

void close_private(int descriptor) {
  const std::lock_guard lock{shared().descriptors_mutex};
  shared().descriptors.erase(descriptor);
  ::close(descriptor);
}

}  // namespace spotter::detail::support

std::recursive_mutex& spotter::hdf5_mutex() { return detail::support::shared().hdf5; }
