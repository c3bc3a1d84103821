#include "target.hpp"
#include "tensors/tensor_file.hpp"

void parse(std::string_view file) {
  if (!spotter::cli::is_safetensors(file)) return;
  for (const spotter::cli::StoredTensor& tensor : spotter::cli::parse_safetensors(file)) read_all(tensor.bytes);
}
