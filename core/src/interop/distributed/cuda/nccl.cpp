#include <fmt/format.h>
#include <nccl.h>

#include <bit>

#include "interop/distributed/nccl_module.hpp"
#include "runtime/cuda/calls.hpp"

namespace spotter::distributed {
namespace {

void check_nccl(ncclResult_t status, std::string_view action) {
  if (status != ncclSuccess)
    throw DeviceError{fmt::format("NCCL failed while {}: {}", action, ncclGetErrorString(status))};
}

class NcclCommunicator final : public Communicator {
 public:
  explicit NcclCommunicator(std::shared_ptr<ncclComm> comm) : comm_{std::move(comm)} {
    int index = 0;
    check_nccl(ncclCommUserRank(comm_.get(), &part_.index), "finding the rank");
    check_nccl(ncclCommCount(comm_.get(), &part_.count), "counting the ranks");
    check_nccl(ncclCommCuDevice(comm_.get(), &index), "finding the GPU");
    device_ = Device::cuda(index);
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

 private:
  /// A tensor that is elsewhere goes through a copy on the communicator's GPU.
  template <class Call>
  void on_gpu(const TensorView& values, Call call) {
    if (values.size() == 0) return;
    const TensorView there = values.device() == device_ ? values : values.to(device_);
    const DeviceScope scope{there.stream()};
    check_nccl(call(there.data(), native(there.stream())), "exchanging a tensor");
    if (values.device() != device_) values.copy_from(there);
  }

  std::shared_ptr<ncclComm> comm_;
  Part part_;
  Device device_;
};

class Module final : public NcclModule {
 public:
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
    // ncclCommDestroy may wait for ranks that have failed. Work that is only queued must still finish.
    return std::make_shared<NcclCommunicator>(
        std::shared_ptr<ncclComm>{comm, [index = device.index()](ncclComm_t done) {
                                    const DeviceScope own{index};
                                    cudaDeviceSynchronize();
                                    ncclCommAbort(done);
                                  }});
  }

  std::shared_ptr<Communicator> borrow(void* nccl) override {
    return std::make_shared<NcclCommunicator>(
        std::shared_ptr<ncclComm>{static_cast<ncclComm_t>(nccl), [](ncclComm_t) {}});
  }
};

}  // namespace

extern "C" SPOTTER_API NcclModule* spotter_nccl() { return new Module; }

}  // namespace spotter::distributed
