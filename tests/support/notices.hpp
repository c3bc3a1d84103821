#pragma once

#include <mutex>
#include <spotter/runtime/notice.hpp>
#include <string>
#include <vector>

namespace spotter::test {

/// Collects the process's notices for as long as it lives.
class Notices {
 public:
  Notices()
      : earlier_{set_notice_handler([this](std::string_view message) {
          const std::lock_guard lock{mutex_};
          messages_.emplace_back(message);
        })} {}
  Notices(const Notices&) = delete;
  Notices& operator=(const Notices&) = delete;
  ~Notices() { set_notice_handler(earlier_); }

  [[nodiscard]] std::vector<std::string> all() const {
    const std::lock_guard lock{mutex_};
    return messages_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> messages_;
  NoticeHandler earlier_;
};

}  // namespace spotter::test
