#pragma once

#include <filesystem>
#include <spotter/nn/dataset.hpp>
#include <string_view>

namespace spotter::nn {

/// The array in an IDX file, gzipped or not, on the CPU. Throws FileError if the file is missing or damaged.
SPOTTER_API Tensor read_idx(const std::filesystem::path& path);

/// One split, "train" or "t10k", of a folder laid out like MNIST: SPLIT-images-idx3-ubyte and SPLIT-labels-idx1-ubyte,
/// with or without ".gz". Batches have bytes scaled to [0, 1]. Throws FileError unless the two files belong together.
SPOTTER_API Dataset read_mnist(const std::filesystem::path& folder, std::string_view split);

}  // namespace spotter::nn
