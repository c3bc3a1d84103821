#pragma once

// Output files that survive a crash. For extensions and reporters; no umbrella header has it. Everything here blocks,
// and throws FileError with the path and the system's cause.

#include <filesystem>
#include <functional>
#include <memory>
#include <spotter/runtime/api.hpp>
#include <string_view>
#include <vector>

namespace spotter {

/// The absolute path behind any symbolic links, even if the file does not exist yet. An empty path is the current
/// folder. Call it when the run starts, so that the output stays in one place if the program changes its folder.
SPOTTER_API std::filesystem::path resolve_path(const std::filesystem::path& path);

/// The entries of a folder, in any order; none if it does not exist.
SPOTTER_API std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);

/// Creates or replaces `path`, and its folder, so that a reader or a crash finds the old file or the whole new one.
SPOTTER_API void replace_file(const std::filesystem::path& path, std::string_view contents);

/// The same, where `write` makes and closes the new file under the name it is given, `path` plus ".tmp". A failure
/// removes that.
SPOTTER_API void replace_file(const std::filesystem::path& path,
                              const std::function<void(const std::filesystem::path&)>& write);

/// Keeps other writers away from a file for as long as it lives, through a lock on NAME.lock. A forked child does
/// not hold it.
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
