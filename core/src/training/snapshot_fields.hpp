#pragma once

// Where a snapshot's numbers lie, for a reader that maps the file.

#include <filesystem>
#include <optional>
#include <spotter/runtime/tensor.hpp>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace spotter::detail::training {

struct SnapshotField {
  std::string key;
  DType dtype;
  Shape shape;
  std::size_t offset = 0;
  /// In place of an offset, if the bytes do not lie in one piece, as after h5repack has compressed them.
  std::optional<Tensor> loaded{};
};

/// All fields but texts. It checks each checksum against `file`, a block at a time, and throws as read_snapshot() does.
std::vector<SnapshotField> locate_fields(const std::filesystem::path& path, const support::OpenFile& file);

}  // namespace spotter::detail::training
