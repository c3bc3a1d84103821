#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <spotter/interop/tensor_file.hpp>
#include <spotter/runtime/error.hpp>

#include "interop/tensor_files/formats.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "training/snapshot_fields.hpp"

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

  [[nodiscard]] const OpenFile& file() const { return file_; }

  /// Reading past the end of a mapped file would end the process.
  [[nodiscard]] bool has_shrunk() const { return lseek(file_.descriptor(), 0, SEEK_END) < static_cast<off_t>(size_); }

  /// Takes a part out of the process's memory. It is read again if anything still uses it.
  void evict(std::string_view part) const {
    if (std::less{}(part.data(), bytes().data()) || !std::less{}(part.data(), bytes().data() + size_)) return;
    // The system also maps the pages around one that is read, up to a huge page away.
    constexpr std::size_t margin = 2 << 20;
    const std::size_t offset = part.data() - bytes().data();
    const std::size_t begin = (offset - std::min(offset, margin)) / margin * margin;
    madvise(static_cast<char*>(start_) + begin, std::min(offset + part.size() + margin, size_) - begin, MADV_DONTNEED);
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
  // Not a Tensor: glibc's heap grows when over-aligned blocks are freed and allocated in turn.
  const auto copy = std::make_shared<std::vector<char>>(entry.bytes.begin(), entry.bytes.end());
  char* const bytes = copy->data();
  for (std::size_t start = 0; swaps && start < entry.bytes.size(); start += width)
    std::reverse(bytes + start, bytes + start + width);
  return {bytes, *entry.dtype, flat, {}, {.keep_alive = copy}};
}

/// The bytes of some elements of a column-major tensor.
std::string in_row_major_order(const FileEntry& entry, std::int64_t begin, std::int64_t end) {
  const std::size_t width = size_of(*entry.dtype);
  std::string bytes;
  for (std::int64_t index = begin; index < end; ++index) {
    std::int64_t stored = 0;
    std::int64_t rest = index;
    for (auto extent = entry.shape.rbegin(); extent != entry.shape.rend(); rest /= *extent++)
      stored = stored * *extent + rest % *extent;
    bytes += entry.bytes.substr(stored * width, width);
  }
  return bytes;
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
    for (FileEntry& entry : mapping.bytes().starts_with("\x89HDF") ? snapshot_entries() : parsed_entries()) {
      entry.stored_bytes = std::ssize(entry.bytes);
      tensors.push_back(entry);
      entries.emplace(entry.name, entry);
    }
    // Layer 2 before layer 10.
    std::ranges::stable_sort(
        tensors, [](const auto& a, const auto& b) { return strverscmp(a.name.c_str(), b.name.c_str()) < 0; });
  }

  [[nodiscard]] std::vector<FileEntry> parsed_entries() const try {
    return detail::interop::parse_tensor_file(mapping.bytes(), path.stem());
  } catch (const FileError& error) {
    refuse(path, error.what());
  }

  std::vector<FileEntry> snapshot_entries() {
    std::vector<FileEntry> found;
    for (const auto& [key, dtype, shape, offset, copy] : detail::training::locate_fields(path, mapping.file())) {
      const std::size_t size = shape.elements() * size_of(dtype);
      if (!copy && offset + size > mapping.bytes().size()) refuse(path, "it has grown since it was opened");
      const char* const start =
          copy ? static_cast<const char*>(loaded.emplace_back(*copy).data()) : mapping.bytes().data() + offset;
      found.push_back({{key, dtype, std::string{name_of(dtype)}, {shape.begin(), shape.end()}},
                       {start, size},
                       std::endian::native == std::endian::big});
    }
    return found;
  }

  [[nodiscard]] const FileEntry& readable(const std::string& name) const {
    const auto found = entries.find(name);
    if (found == entries.end())
      throw ArgumentError{fmt::format("{} has no tensor {}.", in_quotes(path.string()), in_quotes(name))};
    if (mapping.has_shrunk()) refuse(path, "it has been cut short since it was opened");
    return found->second;
  }

  /// Keeps the file open, and takes `part` out of memory when its last copy goes.
  static std::shared_ptr<const void> use(const std::shared_ptr<const Impl>& file, std::string_view part) {
    return {file.get(), [file, part](const void* /*unused*/) { file->mapping.evict(part); }};
  }

  std::filesystem::path path;
  Mapping mapping;
  std::vector<Tensor> loaded;
  std::vector<StoredTensor> tensors;
  std::map<std::string, FileEntry> entries;
};

TensorFile::TensorFile(const std::filesystem::path& path) : impl_{std::make_shared<const Impl>(path)} {}

const std::vector<StoredTensor>& TensorFile::tensors() const { return impl_->tensors; }

TensorView TensorFile::read(const std::string& name) const {
  const FileEntry& entry = impl_->readable(name);
  if (!entry.dtype)
    refuse(impl_->path, fmt::format("the dtype {} of {} is unknown", in_quotes(entry.type_name), in_quotes(name)));
  return shaped(flat_elements(entry, Impl::use(impl_, entry.bytes)), entry);
}

TensorView TensorFile::read(const std::string& name, std::int64_t begin, std::int64_t end) const {
  FileEntry part = impl_->readable(name);
  part.dtype = part.dtype.value_or(DType::uint8);
  const std::size_t width = size_of(*part.dtype);
  const std::string_view whole = part.bytes;
  if (begin < 0 || end < begin || static_cast<std::size_t>(end) > whole.size() / width)
    throw ArgumentError{fmt::format("{} has no elements [{}, {}).", in_quotes(name), begin, end)};
  if (part.column_major) {
    const auto in_use = Impl::use(impl_, whole);
    const auto copy = std::make_shared<const std::string>(in_row_major_order(part, begin, end));
    part.bytes = *copy;
    return flat_elements(part, copy);
  }
  part.bytes = whole.substr(begin * width, (end - begin) * width);
  return flat_elements(part, Impl::use(impl_, part.bytes));
}

}  // namespace spotter
