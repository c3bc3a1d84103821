#pragma once

#include <cstdlib>

namespace spotter::detail::interop {

/// Whether mpirun, mpiexec or srun with MPI support started this process.
inline bool under_launcher() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMIX_RANK") != nullptr ||
         std::getenv("PMI_RANK") != nullptr;
}

}  // namespace spotter::detail::interop
