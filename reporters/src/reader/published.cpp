// Opens a report beside its writer, and tells apart the files that cannot be read.

#include "reader/published.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <optional>
#include <thread>

#include "format.hpp"
#include "support/text.hpp"

namespace spotter::detail::reporters {
namespace {

/// A commit may come between any two steps of opening. Together, the attempts last about a second.
constexpr int attempts = 200;
constexpr std::chrono::milliseconds pause{5};

[[noreturn]] void refuse(const std::filesystem::path& path, std::string_view reason) {
  throw FileError{fmt::format("{} {}", in_quotes(path.string()), reason)};
}

void require_plain_file(const std::filesystem::path& path) {
  std::error_code cause;
  const std::filesystem::file_type type = std::filesystem::status(path, cause).type();
  if (type == std::filesystem::file_type::not_found) refuse(path, "does not exist.");
  if (type == std::filesystem::file_type::directory) refuse(path, "is a folder. Name the report in it.");
  if (!cause && type != std::filesystem::file_type::regular) refuse(path, "is not a regular file.");
}

bool is_published(const OpenFile& file, const std::filesystem::path& path) {
  struct stat held {};
  struct stat named {};
  return fstat(file.descriptor(), &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

hdf5::Handle open_checked(const std::filesystem::path& path) {
  if (!hdf5::has_signature(path)) refuse(path, "is not an HDF5 file.");
  hdf5::Handle file;
  std::optional<hdf5::Attribute> mark;
  try {
    file = hdf5::open_to_read(path);
    mark = hdf5::read_attribute(file, report_format::version_attribute);
  } catch (const FileError& error) {
    throw damaged(path, error.what());
  }
  if (!mark) refuse(path, "is an HDF5 file, but not a Spotter report: it has no attribute \"spotter_format\".");
  const auto* const format = std::get_if<std::int64_t>(&*mark);
  if (format == nullptr || *format < 1) throw damaged(path, "Its \"spotter_format\" is not a format's number.");
  if (*format > report_format::version) {
    refuse(path, fmt::format("is a report in a newer format, {}. This Spotter reads format {}; update it.", *format,
                             report_format::version));
  }
  return file;
}

}  // namespace

FileError damaged(const std::filesystem::path& path, std::string_view cause) {
  return FileError{fmt::format("{} is damaged. {}", in_quotes(path.string()), cause)};
}

// A writer reuses a file once it is no longer the published one, unless a reader has locked it. So a file that is
// still published after we have locked it is safe, and if it remains so, it is also the one that HDF5 opened.
PublishedReport open_published(const std::filesystem::path& path) {
  for (int attempt = 0; attempt < attempts; ++attempt) {
    if (attempt > 0) std::this_thread::sleep_for(pause);
    require_plain_file(path);
    OpenFile lock{path, O_RDONLY};
    if (flock(lock.descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) continue;
    if (!is_published(lock, path)) continue;
    try {
      hdf5::Handle file = open_checked(path);
      if (is_published(lock, path)) return {std::move(lock), std::move(file)};
    } catch (const FileError&) {
      if (is_published(lock, path)) throw;
    }
  }
  refuse(path, "is open for writing in another program. Close it there.");
}

}  // namespace spotter::detail::reporters
