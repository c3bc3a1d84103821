#pragma once

#include <cstring>
#include <exception>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/notice.hpp>
#include <string>
#include <utility>

namespace spotter::detail::training {

inline std::string message_of(std::exception_ptr error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

/// Gives notice of an error that cannot be thrown.
inline void print_error(const char* when, std::exception_ptr error) { notice(when + (": " + message_of(error))); }

/// Whether both are errors of files that end alike, as when a full disk stops every writer.
inline bool has_same_cause(std::exception_ptr a, std::exception_ptr b) {
  const auto cause_of = [](std::exception_ptr error) -> std::string {
    try {
      std::rethrow_exception(error);
    } catch (const FileError& known) {
      const char* const last_colon = std::strrchr(known.what(), ':');
      return last_colon != nullptr ? last_colon : "";
    } catch (...) {
      return {};
    }
  };
  return !cause_of(a).empty() && cause_of(a) == cause_of(b);
}

/// Keeps the first exception of several calls that must all be made, and prints later ones that have another cause.
class FirstError {
 public:
  void add(std::exception_ptr error) {
    if (!first_) {
      first_ = std::move(error);
    } else if (error && error != first_ && !has_same_cause(error, first_)) {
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

  [[nodiscard]] const std::exception_ptr& first() const { return first_; }

 private:
  std::exception_ptr first_;
};

}  // namespace spotter::detail::training
