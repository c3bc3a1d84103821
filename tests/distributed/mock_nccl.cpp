// A stand-in for the calls of NCCL that Spotter makes, on MPI. Like NCCL, it takes only memory of its own GPU.

#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): NCCL's name
struct ncclComm {
  int rank, count, device;
};

namespace {

constexpr char magic[] = "made by rank 0";

template <class Call>
ncclResult_t through_host(const void* source, void* target, std::size_t bytes, ncclComm_t comm, cudaStream_t stream,
                          Call call) {
  cudaPointerAttributes memory{};
  cudaPointerGetAttributes(&memory, target);
  if (memory.type != cudaMemoryTypeDevice || memory.device != comm->device) return ncclInvalidArgument;
  std::vector<char> host(bytes);
  cudaMemcpyAsync(host.data(), source, bytes, cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
  call(host.data());
  cudaMemcpyAsync(target, host.data(), bytes, cudaMemcpyHostToDevice, stream);
  return cudaStreamSynchronize(stream) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NCCL's names
const char* ncclGetErrorString(ncclResult_t /*result*/) { return "refused by the stand-in"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::memcpy(id->internal, magic, sizeof magic);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int count, ncclUniqueId id, int rank) {
  if (std::getenv("MOCK_NCCL_REFUSES") != nullptr) return ncclInvalidUsage;
  if (std::strcmp(id.internal, magic) != 0) std::abort();
  std::vector<int> devices(count);
  cudaGetDevice(&devices[rank]);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, devices.data(), 1, MPI_INT, MPI_COMM_WORLD);
  const auto is_shared = [&](int device) { return std::ranges::count(devices, device) > 1; };
  if (is_shared(devices[rank])) return ncclInvalidUsage;
  if (std::ranges::any_of(devices, is_shared)) {
    std::fputs("NCCL would wait here for ever, for the ranks that have refused.\n", stderr);
    std::abort();
  }
  *comm = new ncclComm{rank, count, devices[rank]};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  std::puts("ncclCommDestroy");
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  std::puts("ncclCommAbort");
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* state) { return *state = ncclSuccess; }
ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) { return *rank = comm->rank, ncclSuccess; }
ncclResult_t ncclCommCount(ncclComm_t comm, int* count) { return *count = comm->count, ncclSuccess; }
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) { return *device = comm->device, ncclSuccess; }

ncclResult_t ncclAllReduce(const void* source, void* target, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  MPI_Datatype mpi_type = type == ncclFloat32 ? MPI_FLOAT : type == ncclFloat64 ? MPI_DOUBLE : MPI_INT64_T;
  return through_host(source, target, count * (type == ncclFloat32 ? 4 : 8), comm, stream, [&](void* host) {
    MPI_Allreduce(MPI_IN_PLACE, host, static_cast<int>(count), mpi_type, reduction == ncclSum ? MPI_SUM : MPI_MAX,
                  MPI_COMM_WORLD);
  });
}

ncclResult_t ncclBroadcast(const void* source, void* target, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  if (type != ncclUint8) return ncclInvalidArgument;
  return through_host(source, target, count, comm, stream,
                      [&](void* host) { MPI_Bcast(host, static_cast<int>(count), MPI_BYTE, root, MPI_COMM_WORLD); });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
