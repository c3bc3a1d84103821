#include <fmt/format.h>
#include <nccl.h>

#include <bit>
#include <chrono>
#include <thread>

#include "interop/distributed/nccl_module.hpp"
#include "runtime/cuda/calls.hpp"

namespace spotter::detail::interop {

using namespace runtime;

namespace {

void check_nccl(ncclResult_t status, std::string_view action) {
  if (status != ncclSuccess && status != ncclInProgress)
    throw DeviceError{fmt::format("NCCL failed while {}: {}", action, ncclGetErrorString(status))};
}

ncclResult_t keep(ncclComm_t /*borrowed*/) { return ncclSuccess; }

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(ncclComm_t comm, bool owned) : comm_{comm, owned ? ncclCommAbort : keep} {
    settle("starting");
    int index = 0;
    check_nccl(ncclCommUserRank(comm_.get(), &part_.index), "finding the rank");
    check_nccl(ncclCommCount(comm_.get(), &part_.count), "counting the ranks");
    check_nccl(ncclCommCuDevice(comm_.get(), &index), "finding the GPU");
    device_ = Device::cuda(index);
    const DeviceScope scope{index};
    check(cudaEventCreateWithFlags(&last_call_, cudaEventDisableTiming), "making an event");
  }

  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  /// Queued calls must finish first, but one that waits for a failed rank never does. CUDA itself may be gone by now.
  ~NcclCommunicator() override {
    if (is_forked_child()) {
      comm_.get_deleter() = keep;
      return;
    }
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{30};
    while (cudaEventQuery(last_call_) == cudaErrorNotReady && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    // ncclCommDestroy lets the peers finish, where an abort could cut them off. But it may wait for one that has
    // failed.
    ncclResult_t state = ncclSuccess;
    if (comm_.get_deleter() != keep && !abandoned_ && cudaEventQuery(last_call_) == cudaSuccess &&
        ncclCommGetAsyncError(comm_.get(), &state) == ncclSuccess && state == ncclSuccess) {
      comm_.get_deleter() = ncclCommDestroy;
    }
    cudaEventDestroy(last_call_);
  }

  [[nodiscard]] int rank() const override { return part_.index; }
  [[nodiscard]] int size() const override { return part_.count; }
  [[nodiscard]] int local_rank() const override { return device_.index(); }

  void all_reduce(const TensorView& values, Reduction reduction) override {
    check_operand(values, true);
    const ncclDataType_t type = values.dtype() == DType::float32   ? ncclFloat32
                                : values.dtype() == DType::float64 ? ncclFloat64
                                                                   : ncclInt64;
    on_gpu(values, [&](void* data, cudaStream_t stream) {
      return ncclAllReduce(data, data, values.size(), type, reduction == Reduction::sum ? ncclSum : ncclMax,
                           comm_.get(), stream);
    });
  }

  void broadcast(const TensorView& values) override {
    check_operand(values, false);
    on_gpu(values, [&](void* data, cudaStream_t stream) {
      return ncclBroadcast(data, data, values.bytes(), ncclUint8, 0, comm_.get(), stream);
    });
  }

  void abandon(std::string_view /*message*/) noexcept override { abandoned_ = true; }

 private:
  /// Throws for an error in the background. A non-blocking communicator has queued its work once this returns.
  void settle(std::string_view action) const {
    ncclResult_t state = ncclInProgress;
    while (state == ncclInProgress) check_nccl(ncclCommGetAsyncError(comm_.get(), &state), action);
    check_nccl(state, action);
  }

  /// A tensor that is elsewhere goes through a copy on the communicator's GPU.
  template <class Call>
  void on_gpu(const TensorView& values, Call call) {
    if (values.size() == 0) return;
    const TensorView there = values.device() == device_ ? values : values.to(device_);
    const DeviceScope scope{there.stream()};
    check_nccl(call(there.data(), native(there.stream())), "exchanging a tensor");
    settle("exchanging a tensor");
    check(cudaEventRecord(last_call_, native(there.stream())), "recording an event");
    if (values.device() != device_) values.copy_from(there);
  }

  std::unique_ptr<ncclComm, ncclResult_t (*)(ncclComm_t)> comm_;
  Part part_;
  Device device_;
  cudaEvent_t last_call_ = nullptr;
  bool abandoned_ = false;
};

class Module final : public NcclModule {
 public:
  Uuid uuid_of(const Device& device) override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device.index()), "describing a GPU");
    return std::bit_cast<Uuid>(properties.uuid);
  }

  Id make_id() override {
    ncclUniqueId id;
    check_nccl(ncclGetUniqueId(&id), "starting");
    return std::bit_cast<Id>(id);
  }

  std::shared_ptr<Communicator> join(const Id& id, Part part, const Device& device) override {
    const DeviceScope scope{device.index()};
    ncclComm_t comm = nullptr;
    check_nccl(ncclCommInitRank(&comm, part.count, std::bit_cast<ncclUniqueId>(id), part.index),
               "joining the other ranks");
    return std::make_shared<NcclCommunicator>(comm, true);
  }

  std::shared_ptr<Communicator> borrow(void* nccl) override {
    return std::make_shared<NcclCommunicator>(static_cast<ncclComm_t>(nccl), false);
  }
};

}  // namespace

extern "C" SPOTTER_API NcclModule* spotter_nccl() { return new Module; }

}  // namespace spotter::detail::interop
