#pragma once

// Files of tensors, mapped into memory.

#include <filesystem>
#include <spotter/runtime/tensor.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spotter::cli {

/// What a header says of one tensor.
struct StoredTensor {
  std::string name;
  DType dtype;
  /// Booleans are read as bytes.
  bool is_bool;
  bool big_endian;
  std::vector<std::int64_t> shape;
  /// Within the file.
  std::string_view bytes;
};

// The parsers take a whole file. They throw FileError with a clause that says what is wrong with it.

bool is_npy(std::string_view file);
StoredTensor parse_npy(std::string_view file);

bool is_safetensors(std::string_view file);
std::vector<StoredTensor> parse_safetensors(std::string_view file);

/// Throws unless the bytes are exactly those of the shape and dtype.
void check_size(const StoredTensor& tensor);

struct NamedTensor {
  std::string name;
  std::string_view dtype;
  std::vector<std::int64_t> shape;
  /// In the file's order, as one dimension. They are in place unless their byte order or alignment is wrong.
  TensorView elements;
};

/// Throws FileError for a file that is missing, damaged or of another kind.
std::vector<NamedTensor> read_tensors(const std::filesystem::path& path);

}  // namespace spotter::cli
