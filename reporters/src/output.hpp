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

/// Throws FileError if another run is writing `file`, or has left it and it may not be replaced.
void check_writable(const std::filesystem::path& file, const RunDescription& run, bool overwrite);

/// Keeps report.h5 as report.previous.h5 too, with a notice. It is a hard link, so the caller must then replace the
/// file and not change it in place. If that name holds a larger file, it first moves to report.previous-2.h5.
void keep_previous(const std::filesystem::path& file);

/// Names a reporter's saved state by its file, so that several of one kind may come and go between runs.
std::string state_name(std::string_view kind, const std::filesystem::path& file);

/// Copies the contents and the permissions.
void copy_whole(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace spotter::detail::reporters
