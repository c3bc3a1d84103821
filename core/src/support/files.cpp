#include "support/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <spotter/runtime/error.hpp>
#include <system_error>
#include <utility>

#include "support/fork.hpp"
#include "support/text.hpp"

namespace spotter::detail::support {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

}  // namespace

void fail_on_file(std::string_view action, const fs::path& path, const std::error_code& cause) {
  throw FileError{fmt::format("Cannot {} {}: {}.", action, in_quotes(path.string()), cause.message())};
}

void fail_on_file(std::string_view action, const fs::path& path) {
  fail_on_file(action, path, {errno, std::generic_category()});
}

OpenFile::OpenFile(fs::path path, int flags) : path_{std::move(path)}, descriptor_{open_private(path_.c_str(), flags)} {
  if (descriptor_ < 0) fail_on_file((flags & O_CREAT) != 0 ? "create" : "open", path_);
}

OpenFile::OpenFile(OpenFile&& other) noexcept
    : path_{std::move(other.path_)}, descriptor_{std::exchange(other.descriptor_, -1)} {}

OpenFile& OpenFile::operator=(OpenFile&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close_private(descriptor_);
}

void OpenFile::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_on_file("write", path_);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void OpenFile::append(std::string_view bytes) const {
  const off_t end = ::lseek(descriptor_, 0, SEEK_END);
  try {
    write(bytes);
  } catch (const FileError&) {
    [[maybe_unused]] const int nothing_more_to_try = ::ftruncate(descriptor_, end);
    throw;
  }
}

void OpenFile::sync() const {
  // EINVAL: this kind of file, or of file system, has nothing to sync.
  if (::fdatasync(descriptor_) != 0 && errno != EINVAL) fail_on_file("write", path_);
}

void create_folder_of(const fs::path& file) {
  std::error_code error;
  fs::create_directories(folder_of(file), error);
  if (error) fail_on_file("create the folder", folder_of(file), error);
}

void sync_folder_of(const fs::path& file) { OpenFile{folder_of(file), O_RDONLY | O_DIRECTORY}.sync(); }

}  // namespace spotter::detail::support
