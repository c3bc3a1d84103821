#pragma once

#include <mutex>
#include <spotter/runtime/api.hpp>

namespace spotter {

/// Held around each of Spotter's HDF5 calls, some of which run on its own threads. Not every build of HDF5 is
/// thread-safe, so hold it around your own calls too, but not across a step or the end of a run, which may wait for
/// those threads. fork() waits for it, and the child finds it free.
SPOTTER_API std::recursive_mutex& hdf5_mutex();

}  // namespace spotter
