#include "interop/tensor_files/formats.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <spotter/runtime/error.hpp>

#include "support/text.hpp"

namespace spotter::detail::interop {
namespace {

bool is_pickle(std::string_view file) {
  // PyTorch's zip archive starts with the entry NAME/data.pkl.
  if (file.starts_with("PK\3\4")) return file.substr(0, 512).find("data.pkl") != std::string_view::npos;
  // A protocol's number. The length of a safetensors header can start alike, but its upper half is zero.
  const bool has_protocol = file.size() > 2 && file[0] == '\x80' && file[1] >= 2 && file[1] <= 5;
  return has_protocol && !(is_safetensors(file) && file.find_first_not_of('\0', 4) == 8);
}

}  // namespace

std::vector<FileEntry> parse_tensor_file(std::string_view file, const std::string& default_name) {
  if (is_npy(file)) {
    FileEntry tensor = parse_npy(file);
    tensor.name = default_name;
    return {tensor};
  }
  if (file.starts_with("GGUF")) {
    throw FileError{
        "it is a GGUF file, which Spotter does not read. Use the .safetensors that it was converted from, or load it "
        "in Transformers with gguf_file= and call save_pretrained()"};
  }
  if (is_pickle(file)) {
    throw FileError{
        "it is a pickle, as torch.save() writes, and Spotter never unpickles because that can run code. If you trust "
        "it, convert it: safetensors.torch.save_file(torch.load(PATH, weights_only=True), \"model.safetensors\")"};
  }
  if (is_safetensors(file)) return parse_safetensors(file);
  if (file.starts_with("PK"))
    throw FileError{"it is a zip archive, such as .npz. Save its tensors as .npy or .safetensors"};
  if (file.starts_with("version https://git-lfs"))
    throw FileError{"it is a Git LFS pointer. Fetch the file with git lfs pull"};
  throw FileError{"it is not .safetensors, .npy or a snapshot, or is cut short"};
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
