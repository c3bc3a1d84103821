#pragma once

// Saved state as one HDF5 file. Everything here blocks.

#include <concepts>
#include <filesystem>
#include <functional>
#include <spotter/training/serializer.hpp>
#include <string_view>
#include <utility>

namespace spotter {

/// Something to save or load: an object with `serialize(Serializer&)`, which is borrowed, or a function of that form.
class Saveable {
 public:
  template <class Object>
  requires requires(Object& object, Serializer& fields) { object.serialize(fields); }
  Saveable(Object& object) : serialize_{[&object](Serializer& fields) { object.serialize(fields); }} {}

  template <std::invocable<Serializer&> Function>
  Saveable(Function function) : serialize_{std::move(function)} {}

  [[nodiscard]] const std::function<void(Serializer&)>& function() const { return serialize_; }

 private:
  std::function<void(Serializer&)> serialize_;
};

/// Creates or replaces the file, and its folder. A crash leaves the old file or the whole new one.
SPOTTER_API void write_snapshot(const std::filesystem::path& path, const SavedState& state);

/// Throws FileError if the file is damaged, is no snapshot, or is of a later format.
SPOTTER_API SavedState read_snapshot(const std::filesystem::path& path);

/// write_snapshot() of the object's fields.
SPOTTER_API void save_snapshot(const std::filesystem::path& path, const Saveable& object);

/// Restores the object from the whole file, or from one `group` of it, such as "model" in the snapshot of a run.
/// Throws, with nothing changed, unless those fields are exactly the object's.
SPOTTER_API void load_snapshot(const std::filesystem::path& path, const Saveable& object, std::string_view group = {});

}  // namespace spotter
