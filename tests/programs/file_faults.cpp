// Preloaded into a program, this kills it, or fills its disk, at one of its operations on the files in a folder.
//
//   FAULT_FOLDER   the folder, as the absolute path that the program uses
//   FAULT_AT       the operation, from 1; without it there is no fault
//   FAULT_KIND     "kill", which cuts a write in half, or "full", which fails everything that needs space from then on
//   FAULT_HISTORY  a folder that gets a copy of each report.h5 that is published
//
// It tells what happens on standard output, in lines that start with "@".

#include <dlfcn.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <string>

namespace {

std::string setting(const char* name) { return std::getenv(name) != nullptr ? std::getenv(name) : ""; }

void tell(const char* event) { dprintf(STDOUT_FILENO, "@%s\n", event); }

bool is_watched(const std::string& path) {
  return !setting("FAULT_FOLDER").empty() && path.starts_with(setting("FAULT_FOLDER"));
}

bool is_watched(int descriptor) {
  std::error_code closed;
  return is_watched(std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), closed).string());
}

/// Operations take turns, so that a kill comes between two of them whichever threads they are on.
std::recursive_mutex turn;
long operations = 0;

/// Does `operation(share)`, where a write writes that share of its bytes, unless the fault prevents it.
template <class File, class Operation>
auto attempt(const File& file, bool needs_space, Operation operation) -> decltype(operation(1.0)) {
  if (!is_watched(file)) return operation(1);
  const std::lock_guard lock{turn};
  tell("operation");
  if (setting("FAULT_AT").empty() || ++operations < std::stol(setting("FAULT_AT"))) return operation(1);
  if (setting("FAULT_KIND") == "kill") {
    if constexpr (std::is_same_v<decltype(operation(1.0)), ssize_t>) operation(0.5);
    _exit(137);
  }
  if (!needs_space) return operation(1);
  tell("refused");
  errno = ENOSPC;
  return -1;
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

size_t part(size_t size, double share) { return static_cast<size_t>(static_cast<double>(size) * share); }

void note_published(const char* path) {
  static int count = 0;
  tell("published");
  if (!setting("FAULT_HISTORY").empty())
    std::filesystem::copy_file(path, setting("FAULT_HISTORY") + "/" + std::to_string(count++));
}

}  // namespace

#define REAL(name) real(name, #name)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved names
extern "C" {

ssize_t write(int file, const void* bytes, size_t size) {
  return attempt(file, true, [=](double share) { return REAL(write)(file, bytes, part(size, share)); });
}

ssize_t pwrite(int file, const void* bytes, size_t size, off_t at) {
  return attempt(file, true, [=](double share) { return REAL(pwrite)(file, bytes, part(size, share), at); });
}

ssize_t pwrite64(int file, const void* bytes, size_t size, off64_t at) { return pwrite(file, bytes, size, at); }

ssize_t sendfile(int file, int from, off_t* at, size_t size) noexcept {
  return attempt(file, true, [=](double share) { return REAL(sendfile)(file, from, at, part(size, share)); });
}

ssize_t copy_file_range(int from, off64_t* from_at, int file, off64_t* at, size_t size, unsigned flags) {
  return attempt(file, true, [=](double share) {
    return REAL(copy_file_range)(from, from_at, file, at, part(size, share), flags);
  });
}

int ftruncate(int file, off_t size) noexcept {
  return attempt(file, true, [=](double) { return REAL(ftruncate)(file, size); });
}

int ftruncate64(int file, off64_t size) noexcept { return ftruncate(file, size); }

int fdatasync(int file) {
  return attempt(file, true, [=](double) { return REAL(fdatasync)(file); });
}

int link(const char* from, const char* to) noexcept {
  return attempt(std::string{to}, true, [=](double) { return REAL(link)(from, to); });
}

int rename(const char* from, const char* to) noexcept {
  return attempt(std::string{to}, true, [=](double) {
    const int result = REAL(rename)(from, to);
    if (result == 0 && std::string{to}.ends_with("/report.h5")) note_published(to);
    return result;
  });
}

int unlink(const char* path) noexcept {
  return attempt(std::string{path}, false, [=](double) { return REAL(unlink)(path); });
}

int remove(const char* path) noexcept {
  return attempt(std::string{path}, false, [=](double) { return REAL(remove)(path); });
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
