#include "interop/tensor_files/formats.hpp"
#include "target.hpp"

using namespace spotter::detail::interop;

void parse(std::string_view file) {
  if (!is_safetensors(file)) return;
  for (const FileEntry& tensor : parse_safetensors(file)) read_all(tensor.bytes);
}
