#pragma once

#include <functional>
#include <map>
#include <set>
#include <spotter/reporters/report_reader.hpp>

#include "support/hdf5.hpp"

namespace spotter::detail::reporters {

using namespace support;

/// What a report holds, and where.
struct Catalogue {
  /// Sorted by key. A resume may have left some without rows.
  std::vector<ReportColumn> columns;
  /// The dataset of each key.
  std::map<std::string, std::string, std::less<>> paths;
  /// The keys of datasets that fit a table, but that somebody else added.
  std::set<std::string> foreign;
  /// By the path of their table. The columns point into these.
  std::map<std::string, std::vector<std::int64_t>, std::less<>> iterations;
};

/// Throws FileError for a table that contradicts itself.
Catalogue read_catalogue(const hdf5::Handle& file);

}  // namespace spotter::detail::reporters
