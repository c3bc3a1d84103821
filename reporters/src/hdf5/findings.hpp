#pragma once

// The group "findings" of a report.

#include <spotter/training/finding.hpp>

#include "hdf5/change.hpp"

namespace spotter::detail::reporters {

/// Throws FileError if the group contradicts itself.
std::vector<Finding> read_findings(const hdf5::Handle& file);

/// A run's findings, and which of them the report does not hold yet.
class Findings {
 public:
  /// Continues those of a report, without the ones found after `iteration`. Returns whether there are any such.
  bool continue_from(const hdf5::Handle& file, std::int64_t iteration);

  void add(const Finding& finding);

  /// Appends the changes since the last call.
  void drain_into(Batch& batch);

 private:
  std::vector<Finding> all_;
  /// The first so many are in the report, at their places.
  std::size_t stored_ = 0;
  bool exists_ = false;
  bool changed_ = false;
};

}  // namespace spotter::detail::reporters
