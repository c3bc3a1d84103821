#include <fmt/format.h>
#include <png.h>
#include <spotter/runtime/files.hpp>

#include <algorithm>
#include <cmath>
#include <spotter/reporters/images.hpp>
#include <spotter/runtime/error.hpp>

namespace spotter {
namespace {

struct Grid {
  std::int64_t count, channels, height, width, columns, padding;

  [[nodiscard]] Shape shape() const {
    const std::int64_t rows = (count + columns - 1) / columns;
    return {rows * (height + padding) + padding, columns * (width + padding) + padding, channels};
  }

  void draw(std::span<const double> values, std::pair<double, double> range, std::span<double> pixels) const {
    std::ranges::fill(pixels, 0);
    const std::int64_t line = shape()[1];
    for (std::int64_t index = 0; index < std::ssize(values); ++index) {
      const std::int64_t picture = index / (channels * height * width);
      const std::int64_t y = picture / columns * (height + padding) + padding + index / width % height;
      const std::int64_t x = picture % columns * (width + padding) + padding + index % width;
      const double share = (values[index] - range.first) / (range.second - range.first);
      pixels[(y * line + x) * channels + index / (height * width) % channels] =
          share > 0 ? std::round(255 * std::min(share, 1.0)) : 0;
    }
  }
};

std::pair<double, double> finite_range(std::span<const double> values) {
  std::pair<double, double> range{INFINITY, -INFINITY};
  for (const double value : values) {
    if (std::isfinite(value)) range = {std::min(range.first, value), std::max(range.second, value)};
  }
  return range;
}

}  // namespace

Value image_grid(const Value& pictures, GridOptions options) {
  const Shape& shape = pictures.shape();
  const std::size_t rank = shape.rank();
  if (pictures.size() == 0 || (rank != 3 && (rank != 4 || (shape[1] != 1 && shape[1] != 3)))) {
    throw ArgumentError{
        fmt::format("image_grid: the pictures have shape {}. Reshape them to [count, height, width] or [count, 1 or 3, "
                    "height, width].",
                    to_string(shape))};
  }
  if (options.columns < 0 || options.padding < 0 || options.padding > 1000 ||
      (options.range && !(options.range->first < options.range->second))) {
    throw ArgumentError{
        "image_grid: the columns must not be negative, the padding be from 0 to 1000, and the range rise."};
  }
  const auto square = static_cast<std::int64_t>(std::ceil(std::sqrt(shape[0])));
  const Grid grid{shape[0],
                  rank == 4 ? shape[1] : 1,
                  shape[rank - 2],
                  shape[rank - 1],
                  options.columns > 0 ? std::min(options.columns, shape[0]) : square,
                  options.padding};
  return Value::derive({pictures}, grid.shape(), DType::uint8,
                       [grid, range = options.range](auto sources, auto pixels) {
                         grid.draw(sources[0], range ? *range : finite_range(sources[0]), pixels);
                       });
}

bool is_image(const Value& value) {
  const Shape& shape = value.shape();
  return value.dtype() == DType::uint8 && value.axes().empty() && value.size() > 0 &&
         (shape.rank() == 2 || (shape.rank() == 3 && shape[2] <= 4 && shape[2] != 2));
}

std::string to_png(const Value& image) {
  const Shape& shape = image.shape();
  if (!is_image(image)) {
    throw ArgumentError{fmt::format("to_png: {} {} is no image. Make one with image_grid().", name_of(image.dtype()),
                                    to_string(shape))};
  }
  const std::vector<double> values = image.to_host();
  const std::vector<std::uint8_t> pixels = TensorView{values}.to_host<std::uint8_t>();
  const std::int64_t channels = shape.rank() == 3 ? shape[2] : 1;
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.height = static_cast<png_uint_32>(shape[0]);
  png.width = static_cast<png_uint_32>(shape[1]);
  png.format = channels == 1 ? PNG_FORMAT_GRAY : channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    throw ArgumentError{
        fmt::format("to_png: an image of shape {} cannot be encoded: {}.", to_string(shape), png.message)};
  }
  bytes.resize(size);
  return bytes;
}

void ImageReport::open(const RunDescription& /*run*/) { folder_ = resolve_path(folder_); }

void ImageReport::write(const Row& row) {
  for (const Observation::Entry& entry : row.observation) {
    if (is_image(entry.value))
      replace_file(folder_ / fmt::format("{}_iter_{}.png", entry.key, row.progress.iteration), to_png(entry.value));
  }
}

}  // namespace spotter
