#pragma once

// Jobs of several processes, on MPI and NCCL. Link spotter::distributed.

#include <memory>
#include <spotter/runtime/communicator.hpp>
#include <string_view>

namespace spotter::distributed {

/// Every process of the job; without a launcher such as mpirun, this one alone, and MPI is not started. Unless the
/// program has started MPI itself, this does, and ends it at exit. The first call is collective, and belongs on
/// the main thread.
SPOTTER_API std::shared_ptr<Communicator> world();

/// Device::parse, except that "auto" and "cuda" give the ranks on one machine its GPUs in turn, and make
/// that one the calling thread's current CUDA device.
SPOTTER_API Device local_device(const Communicator& ranks, std::string_view choice = "auto");

/// Borrows an `ncclComm_t`, which must outlive the result. NCCL alone cannot tell other ranks of a failure, so the
/// launcher must end the job when one exits. <spotter/interop/mpi.hpp> takes an `MPI_Comm`.
SPOTTER_API std::shared_ptr<Communicator> from_nccl(void* nccl);

}  // namespace spotter::distributed

namespace spotter::detail::interop {
SPOTTER_API std::shared_ptr<Communicator> from_mpi_handle(int handle, void* nccl);
}
