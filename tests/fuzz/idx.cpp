#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <spotter/nn/idx.hpp>

#include "target.hpp"

void parse(std::string_view file) {
  static const int memory = memfd_create("idx", 0);
  if (pwrite(memory, file.data(), file.size(), 0) != std::ssize(file) || ftruncate(memory, std::ssize(file)) != 0)
    std::abort();
  const spotter::Tensor tensor = spotter::nn::read_idx(std::filesystem::path{"/proc/self/fd"} / std::to_string(memory));
  read_all({static_cast<const char*>(tensor.data()), tensor.bytes()});
}
