#pragma once

// Data sets as people keep tables. Everything here blocks, and gives data on the CPU.

#include <filesystem>
#include <spotter/nn/dataset.hpp>
#include <vector>

namespace spotter::nn {

/// Where read_hdf5() finds the data, and how it shifts them.
struct Hdf5DataOptions {
  /// The path of the inputs in the file.
  std::string x = "x";
  /// The path of the targets. If it is empty, none are read.
  std::string t = "t";
  /// For inputs such as timestamps, whose differences float32 would lose: a number for each feature, subtracted before
  /// the conversion. If the vector is empty, it is filled with the middle of each such feature, and 0 for the others.
  /// Give the same vector for the test data. Without one, such a feature gets a notice.
  std::vector<double>* offsets = nullptr;
};

/// Inputs as float32 and targets as float64, from datasets of any type of number, compressed or not. A list of inputs
/// is one feature. Throws FileError, naming the cause, for a dataset that is missing, empty or not numbers, for unequal
/// lengths, and for a value that is not finite or that netCDF's conventions mark as missing.
SPOTTER_API Dataset read_hdf5(const std::filesystem::path& path, const Hdf5DataOptions& options = {});

/// What number_classes() returns.
struct NumberedClasses {
  /// With targets 0, 1, 2 and so on.
  Dataset data;
  /// The label that each of those stands for, ascending.
  std::vector<std::int64_t> labels;
};

/// For a classifier, from labels that are any whole numbers, in a list or a column. Throws ArgumentError for others,
/// and for fewer than two classes.
SPOTTER_API NumberedClasses number_classes(const Dataset& data);

}  // namespace spotter::nn
