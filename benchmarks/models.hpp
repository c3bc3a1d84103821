#pragma once

#include <cstdint>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

/// The tensor sizes of "gpt2" or "resnet50". Benchmarks are run from the repository's root.
inline std::vector<std::int64_t> sizes_of(const std::string& model) {
  const std::string path = "benchmarks/data/" + model + "-sizes.txt";
  std::ifstream file{path};
  if (!file) throw std::runtime_error{"Cannot open " + path + ". Run this from the repository's root."};
  return {std::istream_iterator<std::int64_t>{file}, {}};
}
