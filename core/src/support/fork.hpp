#pragma once

// What makes fork() safe at any moment. It waits until no thread holds hdf5_mutex() or console_mutex(), and the child
// loses the files that open_private() opened, with their locks.

#include <mutex>

namespace spotter::detail::support {

/// Remembers the process that made it.
class ProcessMark {
 public:
  /// Whether this is a copy in a forked child.
  [[nodiscard]] bool inherited() const { return depth_ != fork_depth; }

  /// The forks between the program's first process and this one. Only a new child changes it.
  static inline int fork_depth = 0;

 private:
  int depth_ = fork_depth;
};

/// Hold it from writing to a stream until that is flushed, or a child would print the buffered text again.
std::mutex& console_mutex();

/// open(2) and close(2), for a descriptor that no child inherits.
int open_private(const char* path, int flags);
void close_private(int descriptor);

}  // namespace spotter::detail::support
