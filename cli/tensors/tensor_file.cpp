#include "tensors/tensor_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <spotter/runtime/error.hpp>

#include "support/text.hpp"

namespace spotter::cli {
namespace {

namespace ipc = boost::interprocess;

std::shared_ptr<const ipc::mapped_region> map(const std::filesystem::path& path) {
  std::error_code cause;
  if (std::filesystem::is_directory(path, cause)) throw FileError{"it is a folder"};
  const std::uintmax_t size = std::filesystem::file_size(path, cause);
  if (cause) throw FileError{cause.message()};
  if (size == 0) throw FileError{"it is empty"};
  try {
    return std::make_shared<const ipc::mapped_region>(ipc::file_mapping{path.c_str(), ipc::read_only}, ipc::read_only);
  } catch (const ipc::interprocess_exception& error) {
    throw FileError{error.what()};
  }
}

std::vector<StoredTensor> parse(std::string_view file, const std::filesystem::path& path) {
  if (is_npy(file)) {
    StoredTensor tensor = parse_npy(file);
    tensor.name = path.stem();
    return {tensor};
  }
  if (is_safetensors(file)) return parse_safetensors(file);
  if (file.starts_with("PK"))
    throw FileError{"it is a zip archive, such as .npz or .pt. Save its tensors as .npy or .safetensors"};
  if (file.starts_with("version https://git-lfs"))
    throw FileError{"it is a Git LFS pointer. Fetch the file with git lfs pull"};
  throw FileError{"it is neither .safetensors nor .npy, or is cut short"};
}

TensorView elements_of(const StoredTensor& stored, const std::shared_ptr<const void>& mapping) {
  const std::size_t width = size_of(stored.dtype);
  const Shape flat{static_cast<std::int64_t>(stored.bytes.size() / width)};
  const bool swaps = width > 1 && stored.big_endian != (std::endian::native == std::endian::big);
  if (!swaps && reinterpret_cast<std::uintptr_t>(stored.bytes.data()) % width == 0) {
    return {stored.bytes.data(), stored.dtype, flat, {}, {.keep_alive = mapping}};
  }
  Tensor copy = Tensor::empty(flat, stored.dtype);
  char* const bytes = static_cast<char*>(copy.data());
  std::ranges::copy(stored.bytes, bytes);
  for (std::size_t start = 0; swaps && start < stored.bytes.size(); start += width)
    std::reverse(bytes + start, bytes + start + width);
  return copy;
}

}  // namespace

void check_size(const StoredTensor& tensor) {
  // Exact for any size that a file can have, and past that it cannot overflow.
  auto needed = static_cast<double>(std::ranges::count(tensor.shape, 0) > 0 ? 0 : size_of(tensor.dtype));
  for (const std::int64_t extent : tensor.shape) needed *= static_cast<double>(extent);
  const auto present = static_cast<double>(tensor.bytes.size());
  if (needed == present) return;
  throw FileError{fmt::format("{}, {} [{}], needs {:.0f} bytes but has {}: the file is {}",
                              tensor.name.empty() ? "the array" : in_quotes(tensor.name), name_of(tensor.dtype),
                              fmt::join(tensor.shape, ", "), needed, tensor.bytes.size(),
                              needed > present ? "cut short, or its header is wrong" : "longer than its header says")};
}

std::vector<NamedTensor> read_tensors(const std::filesystem::path& path) {
  try {
    const auto mapping = map(path);
    std::vector<NamedTensor> tensors;
    for (const StoredTensor& stored :
         parse({static_cast<const char*>(mapping->get_address()), mapping->get_size()}, path)) {
      tensors.push_back(
          {stored.name, stored.is_bool ? "bool" : name_of(stored.dtype), stored.shape, elements_of(stored, mapping)});
    }
    return tensors;
  } catch (const FileError& error) {
    throw FileError{fmt::format("Cannot read {}: {}.", in_quotes(path.string()), error.what())};
  }
}

}  // namespace spotter::cli
