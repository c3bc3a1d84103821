#pragma once

// Saved state as one HDF5 file. Everything here blocks.

#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <spotter/runtime/error.hpp>
#include <spotter/training/serializer.hpp>
#include <string_view>
#include <utility>

namespace spotter {

/// Something to save or load: an object with `serialize(const Serializer&)`, or a function of that form. An object is
/// borrowed, unless it comes in a `shared_ptr` or its copies are the same object, as those of an nn::Sequential are.
class Saveable {
 public:
  /// Borrows the object, which must outlive every save and load.
  template <class Object>
  requires requires(Object& object, const Serializer& fields) {
    object.serialize(fields);
  } &&(!detail::is_handle<Object>)Saveable(Object& object)
      : serialize_{[&object](const Serializer& fields) { object.serialize(fields); }} {
  }

  /// Keeps a copy of a handle such as an nn::Sequential, which is the same object.
  template <class Object>
  requires detail::is_handle<Object> Saveable(Object handle) : Saveable{std::make_shared<Object>(std::move(handle))} {}

  /// Shares the object, and keeps it alive.
  template <class Object>
  Saveable(std::shared_ptr<Object> object)
      : serialize_{[object = std::move(object)](const Serializer& fields) { object->serialize(fields); }} {}

  /// Keeps a function that names the fields.
  template <std::invocable<const Serializer&> Function>
  Saveable(Function function) : serialize_{std::move(function)} {}

  /// The function that names the fields, whichever form was given.
  [[nodiscard]] const std::function<void(const Serializer&)>& function() const { return serialize_; }

 private:
  std::function<void(const Serializer&)> serialize_;
};

/// A snapshot whose contents are damaged, so that an older one is worth trying.
class SPOTTER_API DamagedSnapshotError : public FileError {
 public:
  using FileError::FileError;
};

/// Creates or replaces the file, and its folder. A crash leaves the old file or the whole new one.
SPOTTER_API void write_snapshot(const std::filesystem::path& path, const SavedState& state);

/// Throws DamagedSnapshotError, or FileError if the file cannot be opened, is no snapshot, or is of a later format.
SPOTTER_API SavedState read_snapshot(const std::filesystem::path& path);

/// write_snapshot() of the object's fields.
SPOTTER_API void save_snapshot(const std::filesystem::path& path, const Saveable& object);

/// Restores the object from the whole file, or from one `group` of it, such as "model" in the snapshot of a run.
/// Throws, with nothing changed, unless those fields are exactly the object's.
SPOTTER_API void load_snapshot(const std::filesystem::path& path, const Saveable& object, std::string_view group = {});

}  // namespace spotter
