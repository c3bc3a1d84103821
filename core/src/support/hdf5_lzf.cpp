extern "C" {
#include <lzf.h>
}

#include <algorithm>
#include <utility>

#include "support/hdf5.hpp"

namespace spotter::detail::support::hdf5 {
namespace {

constexpr H5Z_filter_t lzf_filter = 32000;

/// The third of the filter's settings is the size of a chunk. Returning 0 tells HDF5 of a failure.
std::size_t decompress(unsigned flags, std::size_t count, const unsigned settings[], std::size_t bytes,
                       std::size_t* capacity, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || count < 3 || settings[2] == 0) return 0;
  // An earlier filter, such as scale-offset or a checksum, makes a chunk shorter or a little longer.
  const unsigned most = settings[2] + std::min(64U, ~settings[2]);
  void* const chunk = H5allocate_memory(most, true);
  const unsigned length = chunk != nullptr ? lzf_decompress(*buffer, static_cast<unsigned>(bytes), chunk, most) : 0;
  if (length > 0) {
    H5free_memory(std::exchange(*buffer, chunk));
    *capacity = most;
  } else {
    H5free_memory(chunk);
  }
  return length;
}

}  // namespace

void accept_lzf() {
  static const H5Z_class2_t filter{H5Z_CLASS_T_VERS, lzf_filter, 0, 1, "lzf", nullptr, nullptr, decompress};
  const Lock lock;
  if (H5Zfilter_avail(lzf_filter) <= 0 && H5Zregister(&filter) < 0) fail("register", "the lzf filter");
}

}  // namespace spotter::detail::support::hdf5
