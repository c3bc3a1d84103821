#pragma once

// Parsers for files of tensors. Each takes a whole file, and throws FileError with a clause that says what is wrong.

#include <spotter/interop/tensor_file.hpp>
#include <string_view>
#include <vector>

namespace spotter::detail::interop {

struct FileEntry : StoredTensor {
  /// Within the file.
  std::string_view bytes;
  bool big_endian = false;
  bool column_major = false;
};

/// Finds the format by the contents. An array that has no name of its own gets `default_name`.
std::vector<FileEntry> parse_tensor_file(std::string_view file, const std::string& default_name);

bool is_npy(std::string_view file);
FileEntry parse_npy(std::string_view file);

bool is_safetensors(std::string_view file);
std::vector<FileEntry> parse_safetensors(std::string_view file);

/// Throws unless the bytes are exactly those of the shape and the dtype, which must be known.
void check_size(const FileEntry& tensor);

}  // namespace spotter::detail::interop
