// What <spotter/runtime/files.hpp> declares.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <spotter/runtime/error.hpp>

#include "support/files.hpp"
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
};

WriterLock::WriterLock(const fs::path& file) {
  const fs::path path = file.string() + ".lock";
  impl_ = std::make_unique<Impl>(Impl{path, take_lock(path, file)});
}

WriterLock::~WriterLock() { ::unlink(impl_->path.c_str()); }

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
