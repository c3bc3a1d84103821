#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

struct Flags {
  double epochs = 10;
  std::optional<std::int64_t> iterations;
  std::int64_t batch_size = 128;
  std::int64_t stats_every = 10;
  std::string device = "auto";
  std::uint64_t seed = 0;
  std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
  std::int64_t limit = INT64_MAX;
  double commit_interval = 5;
  std::filesystem::path out;
  std::int64_t snapshot_every = 0;
  bool resume = false;
  bool overwrite = false;
};

/// Ends the program after --help or a mistake.
Flags read_flags(int argc, char** argv);

/// Creates the first of result/run-1, result/run-2 and so on that does not exist.
std::filesystem::path fresh_folder();
