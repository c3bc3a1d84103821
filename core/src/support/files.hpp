#pragma once

// Files that must survive a crash. Each function throws FileError with the path and the system's cause.

#include <filesystem>
#include <functional>
#include <string_view>

namespace spotter {

/// Throws FileError, "Cannot ACTION "PATH": CAUSE", for the system call that has just set errno.
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path);

/// Owns a file descriptor, which child processes do not inherit.
class OpenFile {
 public:
  /// `flags` are those of open(2).
  OpenFile(std::filesystem::path path, int flags);
  OpenFile(OpenFile&& other) noexcept;
  OpenFile& operator=(OpenFile&& other) noexcept;
  ~OpenFile();

  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Writes every byte, unbuffered.
  void write(std::string_view bytes) const;

  /// Writes all of the bytes at the end, or, if that fails, none of them.
  void append(std::string_view bytes) const;

  /// Blocks until the contents are on the disk.
  void sync() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// Keeps other writers away from a file for as long as it lives, through a lock on NAME.lock.
class WriterLock {
 public:
  /// Creates the file's folder. Throws FileError if another run is writing the file.
  explicit WriterLock(const std::filesystem::path& file);
  WriterLock(const WriterLock&) = delete;
  WriterLock& operator=(const WriterLock&) = delete;
  ~WriterLock();

 private:
  std::filesystem::path path_;
  OpenFile file_;
};

/// Creates the folder that holds `file`, with its parents.
void create_folder_of(const std::filesystem::path& file);

/// Blocks until the names in the folder that holds `file` are on the disk.
void sync_folder_of(const std::filesystem::path& file);

/// The absolute path behind any symbolic links, even if the file itself does not exist yet.
std::filesystem::path follow_links(const std::filesystem::path& path);

/// Creates or replaces `path`, and its folder, so that a reader or a crash finds the old file or the whole new one.
/// `write` makes and closes the new file under the name it is given, `path` plus ".tmp". A failure removes that.
void replace_file(const std::filesystem::path& path, const std::function<void(const std::filesystem::path&)>& write);
void replace_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace spotter
