#pragma once

// An image is a Value of dtype uint8 with the shape [height, width], or [height, width, channels] for 1, 3 or 4
// channels. Report one like any other value.

#include <filesystem>
#include <optional>
#include <spotter/training/reporter.hpp>
#include <string>
#include <utility>

namespace spotter {

/// How image_grid() lays out and shades its pictures.
struct GridOptions {
  /// By default enough for a square.
  std::int64_t columns = 0;
  /// The values of black and of white; by default the least and the greatest that are finite.
  std::optional<std::pair<double, double>> range{};
  /// Black pixels between and around the pictures.
  std::int64_t padding = 2;
};

/// One image from pictures of any dtype, on any device: [count, height, width], or [count, channels, height, width] for
/// 1 or 3 channels. NaN is black. Does not block.
SPOTTER_API Value image_grid(const Value& pictures, GridOptions options = {});

/// Whether it is uint8 without axes, of shape [height, width] or [height, width, 1, 3 or 4], and not empty. Does not
/// block.
SPOTTER_API bool is_image(const Value& value);

/// The bytes of a PNG file. Blocks. Throws ArgumentError for a value that is no image.
SPOTTER_API std::string to_png(const Value& image);

/// Writes each reported image to FOLDER/KEY_iter_N.png, replacing any file of that name.
class SPOTTER_API ImageReport final : public Reporter {
 public:
  /// Nothing is written before the first image.
  explicit ImageReport(std::filesystem::path folder) : folder_{std::move(folder)} {}

  void open(const RunDescription& run) override;
  void write(const Row& row) override;

 private:
  std::filesystem::path folder_;
};

}  // namespace spotter
