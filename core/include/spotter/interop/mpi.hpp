#pragma once

#include <mpi.h>

#include <spotter/distributed.hpp>

namespace spotter::distributed {

/// The ranks of `comm`, through duplicates of it; a collective call. GPU tensors go through `nccl`, an `ncclComm_t` of
/// the same ranks, or one that is made when it is first needed. After a RankError, exit without MPI_Finalize.
inline std::shared_ptr<Communicator> from_mpi(MPI_Comm comm, void* nccl = nullptr) {
  return detail::interop::from_mpi_handle(MPI_Comm_c2f(comm), nccl);
}

}  // namespace spotter::distributed
