#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <cerrno>
#include <cstring>
#include <memory>
#include <spotter/nn/idx.hpp>
#include <spotter/runtime/error.hpp>

#include "support/text.hpp"

namespace spotter::nn {
namespace {

/// zlib reads gzipped and plain files alike.
class IdxFile {
 public:
  explicit IdxFile(const std::filesystem::path& path) : path_{path}, file_{gzopen(path.c_str(), "rb"), gzclose} {
    if (!file_) fail(std::strerror(errno));
  }

  [[noreturn]] void fail(std::string_view reason) const {
    throw FileError{fmt::format("Reading {}: {}.", in_quotes(path_.string()), reason)};
  }

  void read(void* target, std::size_t bytes) const {
    if (read_some(target, bytes) < bytes) fail(cut_short);
  }

  /// Reading to the end also has zlib compare its checksum.
  void expect_end() const {
    if (char extra = 0; read_some(&extra, 1) > 0) fail("there is more data than its header says");
  }

  /// No file holds more than this: deflate packs at most 1,032 bytes into one.
  [[nodiscard]] double most_bytes() const {
    std::error_code unknown;
    return static_cast<double>(std::filesystem::file_size(path_, unknown)) * (gzdirect(file_.get()) == 1 ? 1 : 1032);
  }

 private:
  static constexpr std::string_view cut_short = "the file is cut short. Copy or download it again";

  [[nodiscard]] int status() const {
    int code = Z_OK;
    gzerror(file_.get(), &code);
    return code;
  }

  std::size_t read_some(void* target, std::size_t bytes) const {
    const std::size_t count = gzfread(target, 1, bytes, file_.get());
    if (status() == Z_ERRNO) fail(std::strerror(errno));
    // Newer versions of zlib forget this at the next read.
    if (status() == Z_BUF_ERROR) fail(cut_short);
    if (status() != Z_OK) fail("its compressed data is damaged. Copy or download it again");
    return count;
  }

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

std::optional<DType> dtype_with(unsigned char code) {
  constexpr std::array<std::pair<unsigned char, DType>, 6> codes = {{{0x08, DType::uint8},
                                                                     {0x09, DType::int8},
                                                                     {0x0b, DType::int16},
                                                                     {0x0c, DType::int32},
                                                                     {0x0d, DType::float32},
                                                                     {0x0e, DType::float64}}};
  for (const auto& [known, dtype] : codes) {
    if (known == code) return dtype;
  }
  return std::nullopt;
}

std::filesystem::path find_file(const std::filesystem::path& folder, const std::string& name) {
  // Some archivers unpack "images-idx3-ubyte.gz" as "images.idx3-ubyte".
  std::string dotted = name;
  dotted[name.rfind("-idx")] = '.';
  for (const std::string& candidate : {name, name + ".gz", dotted}) {
    if (std::error_code ignored; std::filesystem::is_regular_file(folder / candidate, ignored))
      return folder / candidate;
  }
  throw FileError{
      fmt::format("Reading {}: there is no such file, with or without \".gz\".", in_quotes((folder / name).string()))};
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path) {
  const IdxFile file{path};
  std::array<unsigned char, 4> magic{};
  file.read(magic.data(), magic.size());
  const std::optional<DType> dtype = dtype_with(magic[2]);
  if (magic[0] != 0 || magic[1] != 0 || !dtype || magic[3] > Shape::max_rank) file.fail("it is not an IDX file");

  std::vector<std::int64_t> extents(magic[3]);
  auto bytes = static_cast<double>(size_of(*dtype));
  for (std::int64_t& extent : extents) {
    std::array<unsigned char, 4> word{};
    file.read(word.data(), word.size());
    extent = boost::endian::load_big_u32(word.data());
    bytes *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  const Shape shape{extents};
  if (bytes > file.most_bytes() && (std::ranges::count(extents, 0) == 0 || bytes > 0x1p58)) {
    file.fail(fmt::format("the file is cut short, or too small for the shape {} in its header", to_string(shape)));
  }

  Tensor tensor = Tensor::empty(shape, *dtype);
  file.read(tensor.data(), tensor.bytes());
  file.expect_end();
  const std::size_t width = size_of(*dtype);
  if (std::endian::native == std::endian::big || width == 1) return tensor;
  auto* const first = static_cast<std::byte*>(tensor.data());
  for (std::size_t start = 0; start < tensor.bytes(); start += width)
    std::reverse(first + start, first + start + width);
  return tensor;
}

Dataset read_mnist(const std::filesystem::path& folder, std::string_view split) {
  const std::filesystem::path images_path = find_file(folder, fmt::format("{}-images-idx3-ubyte", split));
  const std::filesystem::path labels_path = find_file(folder, fmt::format("{}-labels-idx1-ubyte", split));
  const Tensor images = read_idx(images_path);
  const Tensor labels = read_idx(labels_path);
  if (images.shape().rank() != 3 || images.dtype() != DType::uint8 || labels.dtype() != DType::uint8 ||
      labels.shape() != Shape{images.shape()[0]}) {
    throw FileError{
        fmt::format("{} holds {} {} and {} holds {} {}, but they must be uint8 images and one label for each.",
                    in_quotes(images_path.string()), name_of(images.dtype()), to_string(images.shape()),
                    in_quotes(labels_path.string()), name_of(labels.dtype()), to_string(labels.shape()))};
  }
  return {images, labels, {.scale = 1.0 / 255, .name = (folder / split).string()}};
}

}  // namespace spotter::nn
