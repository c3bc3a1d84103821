// For a build without MPI, in which a program still runs as one rank.

#include <spotter/distributed.hpp>

#include "launcher.hpp"

namespace spotter {

std::shared_ptr<Communicator> detail::interop::from_mpi_handle(int /*handle*/, void* /*nccl*/) {
  throw Error{"Joining the other ranks: this build of Spotter has no MPI. Install Open MPI, and build it again."};
}

std::shared_ptr<Communicator> distributed::world() {
  return detail::interop::under_launcher() ? detail::interop::from_mpi_handle(0, nullptr)
                                           : std::make_shared<Communicator>();
}

}  // namespace spotter
