#include "interop/tensor_files/formats.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <spotter/runtime/error.hpp>

#include "support/text.hpp"

namespace spotter::detail::interop {

std::vector<FileEntry> parse_tensor_file(std::string_view file, const std::string& default_name) {
  if (is_npy(file)) {
    FileEntry tensor = parse_npy(file);
    tensor.name = default_name;
    return {tensor};
  }
  if (is_safetensors(file)) return parse_safetensors(file);
  if (file.starts_with("PK"))
    throw FileError{"it is a zip archive, such as .npz or .pt. Save its tensors as .npy or .safetensors"};
  if (file.starts_with("version https://git-lfs"))
    throw FileError{"it is a Git LFS pointer. Fetch the file with git lfs pull"};
  throw FileError{"it is neither .safetensors nor .npy, or is cut short"};
}

void check_size(const FileEntry& tensor) {
  // Exact for any size that a file can have, and past that it cannot overflow.
  auto needed = static_cast<double>(std::ranges::count(tensor.shape, 0) > 0 ? 0 : size_of(*tensor.dtype));
  for (const std::int64_t extent : tensor.shape) needed *= static_cast<double>(extent);
  const auto present = static_cast<double>(tensor.bytes.size());
  if (needed == present) return;
  throw FileError{fmt::format("{}, {} [{}], needs {:.0f} bytes but has {}: the file is {}",
                              tensor.name.empty() ? "the array" : in_quotes(tensor.name), name_of(*tensor.dtype),
                              fmt::join(tensor.shape, ", "), needed, tensor.bytes.size(),
                              needed > present ? "cut short, or its header is wrong" : "longer than its header says")};
}

}  // namespace spotter::detail::interop
