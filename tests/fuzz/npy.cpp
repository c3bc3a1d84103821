#include "target.hpp"
#include "tensors/tensor_file.hpp"

void parse(std::string_view file) {
  if (spotter::cli::is_npy(file)) read_all(spotter::cli::parse_npy(file).bytes);
}
