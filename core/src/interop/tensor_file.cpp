#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <map>
#include <spotter/interop/tensor_file.hpp>
#include <spotter/runtime/error.hpp>

#include "interop/tensor_files/formats.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace spotter {
namespace {

using detail::interop::FileEntry;
using detail::support::fail_on_file;
using detail::support::OpenFile;

[[noreturn]] void refuse(const std::filesystem::path& path, std::string_view fault) {
  throw FileError{fmt::format("Cannot read {}: {}.", in_quotes(path.string()), fault)};
}

/// A whole regular file, read-only.
class Mapping {
 public:
  explicit Mapping(const std::filesystem::path& path) : size_{size_of_file(path)}, file_{path, O_RDONLY} {
    start_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_.descriptor(), 0);
    if (start_ == MAP_FAILED) fail_on_file("read", path);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(start_, size_); }

  [[nodiscard]] std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }

  /// Reading past the end of a mapped file would end the process.
  [[nodiscard]] bool has_shrunk() const { return lseek(file_.descriptor(), 0, SEEK_END) < static_cast<off_t>(size_); }

  /// Takes a part out of the process's memory. It is read again if anything still uses it.
  void evict(std::string_view part) const {
    const std::size_t before = (part.data() - bytes().data()) % sysconf(_SC_PAGESIZE);
    madvise(const_cast<char*>(part.data()) - before, before + part.size(), MADV_DONTNEED);
  }

 private:
  static std::size_t size_of_file(const std::filesystem::path& path) {
    std::error_code cause;
    if (std::filesystem::is_directory(path, cause)) refuse(path, "it is a folder");
    const std::uintmax_t size = std::filesystem::file_size(path, cause);
    if (cause) refuse(path, cause.message());
    if (size == 0) refuse(path, "it is empty");
    return size;
  }

  std::size_t size_;
  OpenFile file_;
  void* start_ = nullptr;
};

/// Aligned, and in this machine's byte order.
TensorView flat_elements(const FileEntry& entry, const std::shared_ptr<const void>& keep_alive) {
  const std::size_t width = size_of(*entry.dtype);
  const Shape flat{static_cast<std::int64_t>(entry.bytes.size() / width)};
  const bool swaps = width > 1 && entry.big_endian != (std::endian::native == std::endian::big);
  if (!swaps && reinterpret_cast<std::uintptr_t>(entry.bytes.data()) % width == 0) {
    return {entry.bytes.data(), *entry.dtype, flat, {}, {.keep_alive = keep_alive}};
  }
  Tensor copy = Tensor::empty(flat, *entry.dtype);
  char* const bytes = static_cast<char*>(copy.data());
  std::ranges::copy(entry.bytes, bytes);
  for (std::size_t start = 0; swaps && start < entry.bytes.size(); start += width)
    std::reverse(bytes + start, bytes + start + width);
  return copy;
}

TensorView shaped(const TensorView& flat, const FileEntry& entry) try {
  const Shape shape{entry.shape};
  if (!entry.column_major || shape.elements() == 0) return flat.reshape(shape);
  Shape strides = shape;
  for (std::size_t dimension = 0; dimension < shape.rank(); ++dimension)
    strides[dimension] = dimension == 0 ? 1 : strides[dimension - 1] * shape[dimension - 1];
  return {flat.data(), flat.dtype(), shape, {}, {strides, std::make_shared<const TensorView>(flat)}};
} catch (const ArgumentError&) {
  return flat;  // No Shape holds so many dimensions, or an empty tensor's extents are too large for one.
}

}  // namespace

struct TensorFile::Impl {
  explicit Impl(const std::filesystem::path& file) : path{file}, mapping{file} {
    try {
      for (const FileEntry& entry : detail::interop::parse_tensor_file(mapping.bytes(), path.stem())) {
        tensors.push_back(entry);
        entries.emplace(entry.name, entry);
      }
    } catch (const FileError& error) {
      refuse(path, error.what());
    }
  }

  std::filesystem::path path;
  Mapping mapping;
  std::vector<StoredTensor> tensors;
  std::map<std::string, FileEntry> entries;
};

TensorFile::TensorFile(const std::filesystem::path& path) : impl_{std::make_shared<const Impl>(path)} {}

const std::vector<StoredTensor>& TensorFile::tensors() const { return impl_->tensors; }

TensorView TensorFile::read(const std::string& name) const {
  const auto found = impl_->entries.find(name);
  if (found == impl_->entries.end()) {
    throw ArgumentError{fmt::format("{} has no tensor {}.", in_quotes(impl_->path.string()), in_quotes(name))};
  }
  const FileEntry& entry = found->second;
  if (!entry.dtype)
    refuse(impl_->path, fmt::format("the dtype {} of {} is unknown", in_quotes(entry.type_name), in_quotes(name)));
  if (impl_->mapping.has_shrunk()) refuse(impl_->path, "it has been cut short since it was opened");
  const std::shared_ptr<const FileEntry> in_use{
      &entry, [impl = impl_](const FileEntry* unused) { impl->mapping.evict(unused->bytes); }};
  return shaped(flat_elements(entry, in_use), entry);
}

}  // namespace spotter
