#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "support/fork.hpp"

namespace spotter::detail::reporters {

/// A stream that may be a terminal, where the last line can be a status that the next text replaces.
class Console {
 public:
  /// Null is standard output.
  explicit Console(std::ostream* out) : out_{out != nullptr ? out : &std::cout} {
    const int descriptor = out_ == &std::cout                         ? STDOUT_FILENO
                           : out_ == &std::cerr || out_ == &std::clog ? STDERR_FILENO
                                                                      : -1;
    const char* const kind = std::getenv("TERM");
    if (isatty(descriptor) == 1 && (kind == nullptr || std::string_view{kind} != "dumb")) terminal_ = descriptor;
  }

  [[nodiscard]] bool is_terminal() const { return terminal_ >= 0; }

  [[nodiscard]] std::size_t columns() const {
    winsize size{};
    return is_terminal() && ioctl(terminal_, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 120;
  }

  void print_line(const std::string& text) const { print((is_terminal() ? erase_line : "") + text + '\n'); }

  /// For a terminal only. The cursor goes back to the start, so that a program's own text covers the status.
  void show_status(const std::string& text) const { print(erase_line + text + '\r'); }

 private:
  static constexpr const char* erase_line = "\r\x1b[K";

  void print(const std::string& text) const {
    const std::lock_guard no_fork{support::console_mutex()};
    *out_ << text << std::flush;
  }

  std::ostream* out_;
  int terminal_ = -1;
};

}  // namespace spotter::detail::reporters
