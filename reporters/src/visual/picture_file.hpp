#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include "support/files.hpp"

namespace spotter::detail::reporters {

using namespace support;

/// A file that is drawn again when its data has changed, but not more often than anybody would look.
class PictureFile {
 public:
  PictureFile(std::filesystem::path path, std::function<std::string()> draw)
      : path_{std::move(path)}, draw_{std::move(draw)} {}

  /// Fixes the path, and finds a place that cannot be written before the first step.
  void open() {
    path_ = resolve_path(path_);
    create_folder_of(path_);
  }

  void mark_outdated() { outdated_ = true; }

  void poll() {
    if (outdated_ && Clock::now() >= next_) redraw();
  }

  void redraw() {
    replace_file(path_, draw_());
    outdated_ = false;
    next_ = Clock::now() + std::chrono::seconds{3};
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::filesystem::path path_;
  std::function<std::string()> draw_;
  bool outdated_ = true;
  Clock::time_point next_;
};

}  // namespace spotter::detail::reporters
