#pragma once

#include <spotter/runtime/api.hpp>
#include <stdexcept>

namespace spotter {

/// The base of the errors that Spotter itself reports. The message says what was being done, what was found and what to
/// do. Other exceptions, such as `std::bad_alloc` and those of your own callbacks, pass through unchanged.
class SPOTTER_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A call that cannot be right: a wrong shape, mixed devices, an unknown name, an option out of range.
class SPOTTER_API ArgumentError : public Error {
 public:
  using Error::Error;
};

/// A file that is missing, damaged, of another kind, or cannot be written.
class SPOTTER_API FileError : public Error {
 public:
  using Error::Error;
};

/// A device that is not usable, or work that failed on it.
class SPOTTER_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A device has too little free memory. It stays usable.
class SPOTTER_API OutOfMemoryError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

}  // namespace spotter
