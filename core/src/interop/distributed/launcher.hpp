#pragma once

#include <cstdlib>
#include <string_view>

namespace spotter::detail::interop {

/// Whether mpirun, mpiexec or srun with MPI support started this process.
inline bool under_launcher() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMIX_RANK") != nullptr ||
         std::getenv("PMI_RANK") != nullptr;
}

/// Whether that launcher started more processes than this one, whichever MPI it belongs to.
inline bool launched_with_others() {
  if (!under_launcher()) return false;
  // One launcher may run inside another's job, so any that states a size of one is believed.
  bool others = false;
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    const char* const size = std::getenv(name);
    if (size != nullptr && std::string_view{size} == "1") return false;
    others = others || size != nullptr;
  }
  for (const char* name : {"PMI_RANK", "PMIX_RANK"}) {
    const char* const rank = std::getenv(name);
    others = others || (rank != nullptr && std::string_view{rank} != "0");
  }
  return others;
}

}  // namespace spotter::detail::interop
