#pragma once

// System calls on files. Each function throws FileError with the path and the system's cause.

#include <filesystem>
#include <spotter/runtime/files.hpp>
#include <string_view>

namespace spotter::detail::support {

/// Throws FileError, "Cannot ACTION "PATH": CAUSE", for the system call that has just set errno.
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path);
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path,
                               const std::error_code& cause);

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

/// Creates the folder that holds `file`, with its parents.
void create_folder_of(const std::filesystem::path& file);

/// Blocks until the names in the folder that holds `file` are on the disk.
void sync_folder_of(const std::filesystem::path& file);

}  // namespace spotter::detail::support
