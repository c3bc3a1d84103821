#include "interop/tensor_files/formats.hpp"
#include "target.hpp"

using namespace spotter::detail::interop;

void parse(std::string_view file) {
  if (is_npy(file)) read_all(parse_npy(file).bytes);
}
