#pragma once

// How reporters treat files that an earlier run left.

#include <filesystem>
#include <spotter/training/reporter.hpp>
#include <string_view>

#include "support/files.hpp"

namespace spotter::detail::reporters {

using namespace support;

/// Whether `file` holds earlier output. Throws FileError if that is another run's and may not be replaced.
bool holds_earlier_output(const std::filesystem::path& file, const RunDescription& run, bool overwrite);

/// Whether the run continues `file`, whose run has the id `found`. A file without an id is taken on trust. Throws
/// FileError if the run resumes beside another run's file, and may not replace it.
bool continues_output(const std::filesystem::path& file, const std::string& found, const RunDescription& run,
                      bool overwrite);

/// Gives a notice if the run resumes, and its output at `path` is gone.
void notice_if_missing(const std::filesystem::path& path, bool exists, const RunDescription& run);

/// Throws FileError if another run is writing `file`, or has left it and it may not be replaced. Returns
/// holds_earlier_output().
bool check_writable(const std::filesystem::path& file, const RunDescription& run, bool overwrite);

/// Keeps report.h5 as report.previous.h5 too, with a notice. It is a hard link, so the caller must then replace the
/// file and not change it in place. If that name holds a larger file, it first moves to report.previous-2.h5. So
/// does any file with `displaces_other_run`, since it may be the resuming run's own.
void keep_previous(const std::filesystem::path& file, bool displaces_other_run = false);

/// Names a reporter's saved state by its file, so that several of one kind may come and go between runs.
std::string state_name(std::string_view kind, const std::filesystem::path& file);

/// Copies the contents and the permissions.
void copy_whole(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace spotter::detail::reporters
