#pragma once

// Output files that survive a crash. For extensions and reporters; no umbrella header has it. Everything here blocks,
// and throws FileError with the path and the system's cause.

#include <filesystem>
#include <functional>
#include <memory>
#include <spotter/runtime/api.hpp>
#include <string_view>

namespace spotter {

/// Creates or replaces `path`, and its folder, so that a reader or a crash finds the old file or the whole new one.
SPOTTER_API void replace_file(const std::filesystem::path& path, std::string_view contents);

/// The same, where `write` makes and closes the new file under the name it is given, `path` plus ".tmp". A failure
/// removes that.
SPOTTER_API void replace_file(const std::filesystem::path& path,
                              const std::function<void(const std::filesystem::path&)>& write);

/// Keeps other writers away from a file for as long as it lives, through a lock on NAME.lock.
class SPOTTER_API WriterLock {
 public:
  /// Creates the file's folder. Throws FileError if another run is writing the file.
  explicit WriterLock(const std::filesystem::path& file);
  ~WriterLock();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter
