#pragma once

// The subcommands. Each prints to standard output, and throws for a failure.

#include <filesystem>
#include <optional>
#include <spotter/statistics/options.hpp>
#include <string>
#include <vector>

namespace spotter::cli {

struct StatsFlags {
  std::vector<std::filesystem::path> files;
  std::vector<std::string> include, exclude;
  std::string sort = "name";
  std::string device = "cpu";
  int threads = 0;
  std::vector<double> percentiles = StatisticsOptions{}.percentiles;
  /// 0 computes once, and prints no time.
  int repeat = 0;
  bool json = false;
};

void stats(const StatsFlags& flags);

struct DiffFlags {
  std::vector<std::filesystem::path> inputs;
  double rtol = 0;
  std::vector<std::string> renames, include, exclude;
  /// Only for checkpoints.
  std::string sort;
  bool json = false;
};

/// Returns whether the two differ.
bool diff(const DiffFlags& flags);

struct ShowFlags {
  std::filesystem::path report;
  bool follow = false;
  /// Shell patterns for the tensors to list.
  std::vector<std::string> include;
  /// "name", or a column such as "grad/l2".
  std::string sort;
  /// Of each table; 0 is all.
  std::optional<std::size_t> rows;
};

void show(const ShowFlags& flags);

struct HtmlFlags {
  std::vector<std::filesystem::path> reports;
  /// If empty, the page goes beside the first report, and its path is printed.
  std::filesystem::path output;
  bool follow = false;
  /// Shell patterns for the tensors to keep.
  std::vector<std::string> include;
};

void html(const HtmlFlags& flags);

struct ExportFlags {
  std::filesystem::path report;
  std::string format = "csv";
  std::vector<std::string> keys;
};

void export_rows(const ExportFlags& flags);

struct CheckFlags {
  std::filesystem::path report;
  std::vector<std::string> ignore;
  bool json = false;
};

/// Returns whether it found anything.
bool check(const CheckFlags& flags);

struct SelftestFlags {
  int gpu = 0;
  /// Of each timed tensor. The default is several times the cache of a large GPU.
  int megabytes = 512;
};

/// Returns whether the GPU agrees with the CPU. Throws DeviceError if it is not usable.
bool selftest(const SelftestFlags& flags);

}  // namespace spotter::cli
