#pragma once

// What every test file includes: Catch2, the device under test, and a scratch folder.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <spotter/runtime.hpp>
#include <string>

#include "support/catch.hpp"

namespace spotter::test {

/// The CPU, or the first GPU when the program was started with --cuda. Tag a case that uses it [device].
Device device();

/// For CHECK_THROWS_WITH and CHECK_THAT: matches text that contains `part`.
inline auto says(const std::string& part) {
#if __has_include(<catch2/catch_all.hpp>)
  return Catch::Matchers::ContainsSubstring(part);
#else
  return Catch::Matchers::Contains(part);
#endif
}

/// A total that the CUDA runtime keeps, such as "launches". Only a simulator has any.
std::optional<std::int64_t> cuda_counter(const char* name);

/// Says that the test case is skipped if there are none.
inline bool has_cuda_counters() {
  if (cuda_counter("launches")) return true;
  WARN("Skipped: this CUDA runtime keeps no counters.");
  return false;
}

/// A new, empty folder, removed with its contents at the end of the scope.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// The bytes of a file.
std::string read_file(const std::filesystem::path& path);

}  // namespace spotter::test
