#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <spotter/runtime/tensor.hpp>
#include <string>
#include <vector>

namespace spotter {

/// What a file's header says of one tensor.
struct StoredTensor {
  /// The one array of a .npy file is named after the file.
  std::string name{};
  /// The type that read() gives, which is uint8 for booleans. Absent for a type that Spotter cannot read.
  std::optional<DType> dtype{};
  /// For people: the dtype's name, "bool", or the file's own name for a type that Spotter cannot read.
  std::string type_name{};
  /// Empty for a scalar. It may have more dimensions than a Shape can hold.
  std::vector<std::int64_t> shape{};
  /// What the elements take in the file.
  std::int64_t stored_bytes = 0;
};

/// A .safetensors file, a .npy file or the numbers of a snapshot, mapped into memory. Copies share the mapping, and any
/// thread may use them. The file must not be rewritten in place while a view of it is in use.
class SPOTTER_API TensorFile {
 public:
  /// Reads only the header, or checks a snapshot's checksums. Throws FileError for a file that is missing, damaged or
  /// of another kind.
  explicit TensorFile(const std::filesystem::path& path);

  /// By name, with "layer2" before "layer10".
  [[nodiscard]] const std::vector<StoredTensor>& tensors() const;

  /// A read-only view on the CPU, which may outlive this object. Its elements come from the disk when they are first
  /// used, and leave memory with its last copy; only those of another byte order or alignment are copied at once.
  /// Fortran order gives column-major strides. A shape of more than Shape::max_rank dimensions gives one, in the file's
  /// order. Throws ArgumentError for an unknown name, and FileError for a tensor without a dtype.
  [[nodiscard]] TensorView read(const std::string& name) const;

  /// The elements [begin, end) in row-major order, as one dimension; only they take memory. For a tensor without a
  /// dtype it gives those of its stored bytes. Throws ArgumentError for an unknown name or a range past the end.
  [[nodiscard]] TensorView read(const std::string& name, std::int64_t begin, std::int64_t end) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace spotter
