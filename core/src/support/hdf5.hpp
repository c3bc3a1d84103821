#pragma once

// HDF5's C API with ownership and exceptions. Each function takes hdf5_mutex() itself, and throws FileError with the
// file's name and HDF5's cause.

#include <hdf5.h>

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <spotter/runtime/dtype.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace spotter::detail::support::hdf5 {

/// Hold one around any direct call of HDF5, its type and property macros included. It takes hdf5_mutex() and stops
/// HDF5 from printing errors on this thread. Locks nest.
class Lock {
 public:
  Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
  bool silenced_ = false;
};

/// Throws FileError, "Cannot ACTION SUBJECT: CAUSE", for the HDF5 call that has just failed under the caller's Lock.
[[noreturn]] void fail(std::string_view action, std::string_view subject);

/// Owns an identifier: a file, group, dataset, attribute, type, space or property list.
class Handle {
 public:
  Handle() = default;

  /// Adopts the result of a call made under the caller's Lock, or throws if it failed. `file` is for messages.
  Handle(hid_t id, std::string_view action, std::string file);

  Handle(Handle&& other) noexcept;
  Handle& operator=(Handle&& other) noexcept;

  /// Closes without a word about failure: call close() on what was written to.
  ~Handle();

  /// HDF5 writes when it closes, so close datasets and groups first and the file last.
  void close();

  [[nodiscard]] hid_t id() const { return id_; }
  [[nodiscard]] const std::string& file() const { return file_; }

  /// For messages: its path and its file, in quotes.
  [[nodiscard]] std::string describe() const;

  /// Returns the result of a call on this object, made under the caller's Lock, or throws if it is negative.
  template <class Result>
  Result check(Result result, std::string_view action) const {
    if (result < 0) fail_on(action);
    return result;
  }

 private:
  [[noreturn]] void fail_on(std::string_view action) const;

  hid_t id_ = H5I_INVALID_HID;
  std::string file_;
};

// Files. Those that we write can be read by HDF5 1.8 and later, and carry checksums on their structure.
// Hold a Lock for as long as one is open to write, so that no forked child inherits it half written.

/// Empties any file of that name. Takes no file lock.
Handle create_file(const std::filesystem::path& path);

/// Takes no file lock and caches no chunks.
Handle open_to_write(const std::filesystem::path& path);

/// Takes HDF5's shared file lock, where the file system has locks.
Handle open_to_read(const std::filesystem::path& path);

/// Lets HDF5 read what h5py compressed with "lzf", a filter that only h5py brings.
void accept_lzf();

/// Whether the file has HDF5's signature. Throws if it cannot be read.
bool has_signature(const std::filesystem::path& path);

// Groups and links. Paths are UTF-8 and may have several parts; missing groups on the way are created.

enum class Kind : std::uint8_t { missing, group, dataset, other };

/// Soft and external links are `other`: they are not followed.
Kind kind_of(const Handle& parent, const std::string& path);

/// Opens a group or a dataset.
Handle open(const Handle& parent, const std::string& path);

bool is_dataset(const Handle& object);

/// The same for all names of one object, and unique in its file.
hobj_ref_t address_of(const Handle& object);

/// The path of every hard link. HDF5 enters each group once, so a user's loop of links ends.
std::vector<std::string> all_paths(const Handle& file);

/// Gives an object a further name.
void link(const Handle& object, const Handle& parent, const std::string& path);

// Datasets. The floats that HDF5 lacks (16 and 8 bits) are stored as unsigned integers of their width, bit for bit.

using Extents = std::vector<hsize_t>;

struct DatasetOptions {
  /// If given, every dimension can be resized without limit. Compression needs it.
  Extents chunk{};
  /// One element of the dataset's type: what a cell that was never written reads as.
  const void* fill = nullptr;
  /// Shuffle, then gzip at level 1.
  bool compress = false;
};

/// A block of a dataset. By default, all of it.
struct Region {
  Extents start{};
  Extents count{};
};

/// No extents make a scalar.
Handle create_dataset(const Handle& parent, const std::string& path, DType dtype, const Extents& extents,
                      const DatasetOptions& options = {});

/// Of UTF-8 strings of any length, without NUL.
Handle create_text_dataset(const Handle& parent, const std::string& path, const Extents& extents,
                           const DatasetOptions& options = {});

Extents extents_of(const Handle& dataset);

/// Absent unless the elements are integers, float32 or float64.
std::optional<DType> element_type(const Handle& dataset);

bool holds_text(const Handle& dataset);

void resize(const Handle& dataset, const Extents& extents);

/// `elements` are the region's, row-major and of type `dtype`; HDF5 converts to and from the dataset's type.
void write(const Handle& dataset, DType dtype, const void* elements, const Region& region = {});
void read(const Handle& dataset, DType dtype, void* elements, const Region& region = {});

/// As write(), and smaller in a compressed dataset. Close the dataset before reading these cells.
void write_doubles(const Handle& dataset, const double* cells, const Region& region);

/// The number of elements in the region. Throws if they cannot fit in memory, as stored or with `bytes_each`.
std::size_t size_of(const Handle& dataset, const Region& region = {}, std::size_t bytes_each = 1);

/// Throws unless the file stores at least this many elements of the dataset, by default all. A chunk that was never
/// written takes no space, so a small file can state any extent.
void require_stored(const Handle& dataset, std::optional<double> elements = {});

template <Element T>
std::vector<T> read(const Handle& dataset, const Region& region = {}) {
  std::vector<T> elements(size_of(dataset, region, sizeof(T)));
  read(dataset, dtype_of<T>, elements.data(), region);
  return elements;
}

void write_text(const Handle& dataset, std::span<const std::string> texts, const Region& region = {});

/// Of strings of fixed or variable length.
std::vector<std::string> read_text(const Handle& dataset, const Region& region = {});

// Attributes of a file, group or dataset.

using Attribute = std::variant<std::int64_t, double, std::string>;

/// Replaces any attribute of that name.
void write_attribute(const Handle& object, const std::string& name, const Attribute& value);

/// Adds text that is not empty. Its length is fixed, so it lies in a part of the file that has a checksum.
void write_checked_text(const Handle& object, const std::string& name, const std::string& text);

/// Absent if there is none of that name, or it is not a single number or text.
std::optional<Attribute> read_attribute(const Handle& object, const std::string& name);

/// Sorted by their bytes.
std::vector<std::string> attribute_names(const Handle& object);

// Dimension scales, which give h5py and xarray the names and coordinates of axes.

void make_scale(const Handle& dataset, const std::string& name);
bool is_scale(const Handle& dataset);

struct ScaleUser {
  hobj_ref_t dataset;
  int dimension;
};

/// The two halves of attaching, by address_of(): a new dataset's scale for each dimension, and a scale's new users.
void set_scales(const Handle& dataset, std::vector<hobj_ref_t> scales);
void add_users(const Handle& scale, std::span<const ScaleUser> users);

}  // namespace spotter::detail::support::hdf5
