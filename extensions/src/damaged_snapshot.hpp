#pragma once

#include <spotter/runtime/error.hpp>

namespace spotter {

/// A snapshot that can be passed over for an older one, unlike one that is unreadable or of a newer format.
class DamagedSnapshot final : public FileError {
 public:
  using FileError::FileError;
};

}  // namespace spotter
