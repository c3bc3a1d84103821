#pragma once

// What every reporter does about the output of an earlier run.

#include <filesystem>
#include <spotter/training/reporter.hpp>
#include <string_view>

#include "support/files.hpp"

namespace spotter::detail::reporters {

/// Whether `file` holds earlier output. Throws FileError if that is another run's and may not be replaced.
bool holds_earlier_output(const std::filesystem::path& file, const RunDescription& run, bool overwrite);

/// Throws FileError if another run is writing `file`, or has left it and it may not be replaced.
void expect_writable(const std::filesystem::path& file, const RunDescription& run, bool overwrite);

/// Gives `file` the further name STEM.previous.EXTENSION, and says so on standard error. The caller must then replace
/// the file, and not change it in place. A larger file of that name first moves to STEM.previous-N.EXTENSION.
void keep_previous(const std::filesystem::path& file);

/// Names a reporter's saved state by its file, so that several of one kind may come and go between runs.
std::string state_name(std::string_view kind, const std::filesystem::path& file);

/// Copies the contents and the permissions.
void copy_whole(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace spotter::detail::reporters
