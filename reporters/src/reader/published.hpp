#pragma once

#include <filesystem>
#include <spotter/runtime/error.hpp>
#include <string_view>

#include "support/files.hpp"
#include "support/hdf5.hpp"

namespace spotter::detail::reporters {

using namespace support;

/// One commit of a report, which its writer leaves alone for as long as this lives.
struct PublishedReport {
  OpenFile lock;
  hdf5::Handle file;
};

/// Throws FileError for a file that is missing, not HDF5, not a report, damaged or of a newer format.
PublishedReport open_published(const std::filesystem::path& path);

/// The error for a report that cannot be read to the end; `cause` is a whole sentence.
FileError damaged(const std::filesystem::path& path, std::string_view cause);

}  // namespace spotter::detail::reporters
