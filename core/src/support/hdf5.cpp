// The library's state, errors, handles, files and groups.

#include "support/hdf5.hpp"

#include <atomic>
#include <cstdlib>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/hdf5_mutex.hpp>
#include <utility>

#include "support/hdf5_properties.hpp"
#include "support/text.hpp"

namespace spotter::detail::support::hdf5 {
namespace {

std::atomic<bool> close_failed = false;

void close_library() {
  const std::lock_guard lock{hdf5_mutex()};
  if (close_failed) return;
  // After reading a damaged file, HDF5 would complain here of memory that it has lost track of.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  H5close();
}

// After a failed close, such as on a full disk, HDF5 1.10 crashes in its own exit handler. Ours stands in for it, so
// that the program's own files are still closed otherwise. HDF5 must be told before its first use, hence at load.
[[maybe_unused]] const bool exit_handler_replaced = H5dont_atexit() >= 0 && std::atexit(close_library) == 0;

/// The innermost entry of this thread's error stack. Of a failed system call, only the system's own words.
std::string cause() {
  std::string found;
  const auto keep_first = [](unsigned /*depth*/, const H5E_error2_t* error, void* data) -> herr_t {
    auto& text = *static_cast<std::string*>(data);
    if (text.empty() && error->desc != nullptr) text = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &found);
  constexpr std::string_view marker = "error message = '";
  if (const std::size_t at = found.rfind(marker); at != std::string::npos) {
    found.erase(0, at + marker.size());
    found = found.substr(0, found.find('\''));
  }
  return found.empty() ? "HDF5 gave no cause" : printable(found);
}

Handle access_properties(const std::filesystem::path& path, bool writing) {
  Handle properties{H5Pcreate(H5P_FILE_ACCESS), "open", path.string()};
  properties.check(H5Pset_file_locking(properties.id(), !writing, true), "open");
  if (writing) {
    properties.check(H5Pset_libver_bounds(properties.id(), H5F_LIBVER_V18, H5F_LIBVER_V18), "open");
    // With a chunk cache, a failed write would only show when the dataset is closed.
    properties.check(H5Pset_cache(properties.id(), 0, 0, 0, 1), "open");
  }
  return properties;
}

}  // namespace

Lock::Lock() : lock_{hdf5_mutex()} {
  silenced_ = H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_) >= 0 && printer_ != nullptr;
  if (silenced_) H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Lock::~Lock() {
  if (silenced_) H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
}

void fail(std::string_view action, std::string_view subject) {
  throw FileError{fmt::format("Cannot {} {}: {}.", action, subject, cause())};
}

Handle::Handle(hid_t id, std::string_view action, std::string file) : id_{id}, file_{std::move(file)} {
  if (id < 0) fail(action, in_quotes(file_));
}

Handle::Handle(Handle&& other) noexcept
    : id_{std::exchange(other.id_, H5I_INVALID_HID)}, file_{std::move(other.file_)} {}

Handle& Handle::operator=(Handle&& other) noexcept {
  std::swap(id_, other.id_);
  std::swap(file_, other.file_);
  return *this;
}

Handle::~Handle() {
  if (id_ < 0) return;
  const Lock lock;
  if (H5Idec_ref(id_) < 0) close_failed = true;
}

void Handle::close() {
  if (id_ < 0) return;
  const Lock lock;
  // An identifier whose close failed is half freed, and must never be closed again.
  if (H5Idec_ref(std::exchange(id_, H5I_INVALID_HID)) >= 0) return;
  close_failed = true;
  fail("write", in_quotes(file_));
}

std::string Handle::describe() const {
  const Lock lock;
  std::string subject = in_quotes(file_);
  if (const H5I_type_t type = H5Iget_type(id_); type == H5I_DATASET || type == H5I_GROUP) {
    if (const ssize_t length = H5Iget_name(id_, nullptr, 0); length > 0) {
      std::string name(static_cast<std::size_t>(length), '\0');
      H5Iget_name(id_, name.data(), name.size() + 1);
      subject = fmt::format("{} in {}", in_quotes(name), subject);
    }
  }
  return subject;
}

void Handle::fail_on(std::string_view action) const {
  const std::string why = cause();  // Any other call would clear it.
  throw FileError{fmt::format("Cannot {} {}: {}.", action, describe(), why)};
}

Handle create_file(const std::filesystem::path& path) {
  const Lock lock;
  const Handle access = access_properties(path, true);
  const Handle creation = timeless_properties(H5P_FILE_CREATE, path.string());
  return {H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation.id(), access.id()), "create", path.string()};
}

Handle open_to_write(const std::filesystem::path& path) {
  const Lock lock;
  const Handle access = access_properties(path, true);
  return {H5Fopen(path.c_str(), H5F_ACC_RDWR, access.id()), "open", path.string()};
}

Handle open_to_read(const std::filesystem::path& path) {
  const Lock lock;
  const Handle access = access_properties(path, false);
  return {H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.id()), "open", path.string()};
}

bool has_signature(const std::filesystem::path& path) {
  const Lock lock;
  const htri_t found = H5Fis_hdf5(path.c_str());
  if (found < 0) fail("open", in_quotes(path.string()));
  return found > 0;
}

Kind kind_of(const Handle& parent, const std::string& path) {
  const Lock lock;
  Kind kind = Kind::group;
  // HDF5 takes a missing group on the way for an error, so ask part by part.
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string part = path.substr(0, end);
    if (part == "/") break;
    if (kind != Kind::group) return Kind::missing;
    if (parent.check(H5Lexists(parent.id(), part.c_str(), H5P_DEFAULT), "read") == 0) return Kind::missing;
    H5L_info_t info{};
    parent.check(H5Lget_info(parent.id(), part.c_str(), &info, H5P_DEFAULT), "read");
    const H5I_type_t type = info.type == H5L_TYPE_HARD ? H5Iget_type(open(parent, part).id()) : H5I_BADID;
    kind = type == H5I_GROUP ? Kind::group : type == H5I_DATASET ? Kind::dataset : Kind::other;
  }
  return kind;
}

Handle open(const Handle& parent, const std::string& path) {
  const Lock lock;
  return {H5Oopen(parent.id(), path.c_str(), H5P_DEFAULT), "open " + in_quotes(path) + " in", parent.file()};
}

bool is_dataset(const Handle& object) {
  const Lock lock;
  return H5Iget_type(object.id()) == H5I_DATASET;
}

hobj_ref_t address_of(const Handle& object) {
  const Lock lock;
  hobj_ref_t address{};
  object.check(H5Rcreate(&address, object.id(), ".", H5R_OBJECT, H5I_INVALID_HID), "find");
  return address;
}

std::vector<std::string> all_paths(const Handle& file) {
  const Lock lock;
  std::vector<std::string> paths;
  const auto collect = [](hid_t /*root*/, const char* path, const H5L_info_t* link, void* found) -> herr_t {
    if (link->type == H5L_TYPE_HARD) static_cast<std::vector<std::string>*>(found)->emplace_back(path);
    return 0;
  };
  file.check(H5Lvisit(file.id(), H5_INDEX_NAME, H5_ITER_INC, collect, &paths), "list");
  return paths;
}

void link(const Handle& object, const Handle& parent, const std::string& path) {
  const Lock lock;
  const Handle naming = link_properties(parent.file());
  object.check(H5Olink(object.id(), parent.id(), path.c_str(), naming.id(), H5P_DEFAULT), "link");
}

}  // namespace spotter::detail::support::hdf5
