#pragma once

#include <cstdio>
#include <exception>
#include <utility>

namespace spotter::detail {

/// Writes an error that cannot be thrown to standard error.
inline void print_error(const char* when, std::exception_ptr error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    std::fprintf(stderr, "spotter: %s: %s\n", when, known.what());
  } catch (...) {
    std::fprintf(stderr, "spotter: %s: an exception of unknown type\n", when);
  }
}

/// For work that must all be tried. It keeps the first exception and prints the others.
class FirstError {
 public:
  void add(std::exception_ptr error) {
    if (!first_) {
      first_ = std::move(error);
    } else if (error && error != first_) {
      print_error("a further error while ending the run", error);
    }
  }

  template <class Work>
  void attempt(Work&& work) {
    try {
      work();
    } catch (...) {
      add(std::current_exception());
    }
  }

  void rethrow() const {
    if (first_) std::rethrow_exception(first_);
  }

 private:
  std::exception_ptr first_;
};

}  // namespace spotter::detail
