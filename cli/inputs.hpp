#pragma once

// What a path on the command line stands for: a report, or the tensors of a checkpoint.

#include <filesystem>
#include <optional>
#include <spotter/interop/tensor_file.hpp>
#include <spotter/reporters/report_reader.hpp>
#include <string>
#include <vector>

namespace spotter::cli {

/// The path itself, or the report.h5 in it if it is a folder that has one.
std::filesystem::path report_path(const std::filesystem::path& path);

/// Absent for a file of another kind. Throws FileError for a damaged HDF5 file.
std::optional<ReportReader> open_if_report(const std::filesystem::path& path);

struct CheckpointTensor : StoredTensor {
  TensorFile file;
  std::filesystem::path path;
};

struct Checkpoint {
  /// Each path is a file, a folder, an index of shards or a shell pattern. Throws FileError for what is none of those.
  explicit Checkpoint(const std::vector<std::filesystem::path>& paths);

  /// By name. A snapshot's model comes first.
  std::vector<CheckpointTensor> tensors;
  /// Whether two files have a tensor of one name.
  bool repeats_names = false;
  bool is_snapshot = false;

  /// Without `include`, a snapshot's open windows of logs and plots are left out: they hold clock times.
  [[nodiscard]] bool selects(const std::string& name, const std::vector<std::string>& include,
                             const std::vector<std::string>& exclude) const;
};

}  // namespace spotter::cli
