#include "support/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <spotter/runtime/error.hpp>
#include <system_error>
#include <utility>

#include "support/text.hpp"

namespace spotter {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view action, const fs::path& path, const std::error_code& cause) {
  throw FileError{fmt::format("Cannot {} {}: {}.", action, in_quotes(path.string()), cause.message())};
}

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

OpenFile take_lock(const fs::path& path, const fs::path& guarded) {
  create_folder_of(path);
  while (true) {
    OpenFile file{path, O_RDWR | O_CREAT};
    // Any other failure means a file system without locks, where the run goes on unguarded.
    if (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw FileError{
          fmt::format("Another run is writing {}, or this one has it twice. Stop the other, or choose another name.",
                      in_quotes(guarded.string()))};
    }
    // A writer that was just leaving has removed the file that we locked.
    if (struct stat status{}; fstat(file.descriptor(), &status) != 0 || status.st_nlink > 0) return file;
  }
}

}  // namespace

void fail_on_file(std::string_view action, const fs::path& path) {
  fail(action, path, {errno, std::generic_category()});
}

OpenFile::OpenFile(fs::path path, int flags)
    : path_{std::move(path)}, descriptor_{::open(path_.c_str(), flags | O_CLOEXEC, 0666)} {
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
  if (descriptor_ >= 0) ::close(descriptor_);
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

struct WriterLock::Impl {
  fs::path path;
  OpenFile file;
};

WriterLock::WriterLock(const fs::path& file) {
  const fs::path path = file.string() + ".lock";
  impl_ = std::make_unique<Impl>(Impl{path, take_lock(path, file)});
}

WriterLock::~WriterLock() { ::unlink(impl_->path.c_str()); }

void create_folder_of(const fs::path& file) {
  std::error_code error;
  fs::create_directories(folder_of(file), error);
  if (error) fail("create the folder", folder_of(file), error);
}

void sync_folder_of(const fs::path& file) { OpenFile{folder_of(file), O_RDONLY | O_DIRECTORY}.sync(); }

fs::path follow_links(const fs::path& path) {
  try {
    // A link to a file that does not exist yet is left as it is by weakly_canonical(), which does refuse a loop.
    fs::path target = fs::weakly_canonical(fs::absolute(path));
    while (fs::is_symlink(target)) target = fs::weakly_canonical(target.parent_path() / fs::read_symlink(target));
    return target;
  } catch (const fs::filesystem_error& error) {
    fail("use the path", path, error.code());
  }
}

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  create_folder_of(path);
  const fs::path target = follow_links(path);
  const fs::path temporary = target.string() + ".tmp";
  try {
    write(temporary);
    OpenFile{temporary, O_RDONLY}.sync();
    if (std::rename(temporary.c_str(), target.c_str()) != 0) fail_on_file("replace", target);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
  sync_folder_of(target);
}

void replace_file(const fs::path& path, std::string_view contents) {
  replace_file(path, [&](const fs::path& name) { OpenFile{name, O_WRONLY | O_CREAT | O_TRUNC}.write(contents); });
}

}  // namespace spotter
