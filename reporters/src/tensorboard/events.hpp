#pragma once

// TensorBoard's files: records with checksums, each holding one Event message.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace spotter::detail::reporters::tensorboard {

struct Histogram {
  double min, max, sum, squares;
  /// Of equal bins from min to max.
  std::span<const double> counts;
};

/// The values of one step.
class Summary {
 public:
  void add_scalar(const std::string& tag, double value);
  void add_histogram(const std::string& tag, const Histogram& histogram);
  void add_image(const std::string& tag, int height, int width, int channels, const std::string& png);

  /// What has been added so far.
  [[nodiscard]] std::size_t bytes() const { return message_.size(); }

  /// Empty if nothing was added.
  [[nodiscard]] std::string record(std::int64_t step) const;

 private:
  std::string message_;
};

/// What a file starts with. After earlier files, it makes a reader drop what it has from `first_step` on.
std::string opening_records(std::int64_t first_step, bool follows_others);

/// The bytes of a file up to the first record that is cut short, damaged or past `step`.
std::uintmax_t bytes_up_to(const std::filesystem::path& file, std::int64_t step);

}  // namespace spotter::detail::reporters::tensorboard
