// What <spotter/runtime/files.hpp> declares.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <spotter/runtime/error.hpp>

#include "support/files.hpp"
#include "support/fork.hpp"
#include "support/text.hpp"

namespace spotter {
namespace {

namespace fs = std::filesystem;
using namespace detail::support;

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

struct WriterLock::Impl {
  fs::path path;
  OpenFile file;
  ProcessMark owner{};
};

WriterLock::WriterLock(const fs::path& file) {
  const fs::path path = resolve_path(file.parent_path()) / (file.filename().string() + ".lock");
  impl_ = std::make_unique<Impl>(Impl{path, take_lock(path, file)});
}

WriterLock::~WriterLock() {
  if (!impl_->owner.inherited()) ::unlink(impl_->path.c_str());
}

fs::path resolve_path(const fs::path& path) {
  try {
    // A link to a file that does not exist yet is left as it is by weakly_canonical(), which does refuse a loop.
    fs::path target = fs::weakly_canonical(fs::absolute(path.empty() ? "." : path));
    while (fs::is_symlink(target)) target = fs::weakly_canonical(target.parent_path() / fs::read_symlink(target));
    return target;
  } catch (const fs::filesystem_error& error) {
    fail_on_file("use the path", path, error.code());
  }
}

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry{folder, error}; entry != fs::directory_iterator{}; entry.increment(error))
    entries.push_back(entry->path());
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    fail_on_file("list", folder, error);
  return entries;
}

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  create_folder_of(path);
  const fs::path target = resolve_path(path);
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
