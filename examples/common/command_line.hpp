#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

/// The flags that every example has.
struct CommonFlags {
  std::string device = "auto";
  std::uint64_t seed = 0;
  std::optional<std::int64_t> iterations;
  std::filesystem::path out;
  bool overwrite = false;
  /// These two come with CommandLine::add_resume().
  std::int64_t snapshot_every = 0;
  bool resume = false;

  /// `out`, or else the first of result/run-1, result/run-2 and so on that does not exist, which it creates.
  [[nodiscard]] std::filesystem::path output_folder() const;
};

inline constexpr const char* fashion_mnist_folder = "/usr/share/datasets/fashion-mnist";

/// The `spotter` tool beside this program, as a path from the current folder.
std::filesystem::path spotter_tool();

/// Reads flags into variables, whose values so far are the defaults.
class CommandLine {
 public:
  CommandLine(const std::string& description, CommonFlags& common);

  CommandLine& add(const std::string& flag, std::int64_t& count, const std::string& help, std::int64_t least = 1);
  CommandLine& add(const std::string& flag, double& amount, const std::string& help);
  CommandLine& add(const std::string& flag, std::string& text, const std::string& help);
  CommandLine& add_resume();

  /// Reads the flags and runs the program. Returns its exit status, having printed any error as one line.
  int run(int argc, char** argv, const std::function<void()>& program);

 private:
  struct Parser;
  std::shared_ptr<Parser> parser_;
  CommonFlags* common_;
};
