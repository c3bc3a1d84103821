#include <fmt/format.h>

#include <cstring>
#include <map>
#include <spotter/distributed.hpp>
#include <spotter/runtime/notice.hpp>
#include <vector>

#include "interop/distributed/failure_monitor.hpp"
#include "interop/distributed/launcher.hpp"
#include "interop/distributed/nccl_module.hpp"
#include "runtime/backend.hpp"

namespace spotter::detail::interop {
namespace {

/// Bounds the staging memory, and keeps counts within MPI's int.
constexpr std::size_t piece_bytes = std::size_t{32} << 20;

void end_mpi(int status, void* world);

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(MPI_Comm comm, void* nccl) : monitor_{&FailureMonitor::over(comm)} {
    check_mpi(MPI_Comm_dup(comm, &comm_));
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm_, &part_.index);
    MPI_Comm_size(comm_, &part_.count);
    MPI_Comm machine = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_free(&machine);
    if (nccl != nullptr) nccl_ = distributed::from_nccl(nccl);
    monitor_->after_leaving([this] { end_nccl(); });
  }

  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;

  ~MpiCommunicator() override {
    monitor_->after_leaving(nullptr);
    if (is_forked_child()) return;
    end_nccl();
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized == 0 && !failed()) MPI_Comm_free(&comm_);
    // A call that was given up cannot be cancelled, and MPI may still use its memory.
    if (failed()) static_cast<void>(staging_.release());
  }

  [[nodiscard]] int rank() const override { return part_.index; }
  [[nodiscard]] int size() const override { return part_.count; }
  [[nodiscard]] int local_rank() const override { return local_rank_; }
  [[nodiscard]] bool failed() const { return monitor_->failed(); }
  [[nodiscard]] bool is_forked_child() const { return monitor_->is_forked_child(); }

  /// For the world, if it has started MPI.
  void end_mpi_at_exit() {
    ends_mpi_ = true;
    on_exit(end_mpi, this);
  }

  void all_reduce(const TensorView& values, Reduction reduction) override {
    check_operand(values, true);
    if (Communicator* const direct = nccl_for(values)) return direct->all_reduce(values, reduction);
    reduce_staged(values, reduction);
  }

  void broadcast(const TensorView& values) override {
    check_operand(values, false);
    if (Communicator* const direct = nccl_for(values)) return direct->broadcast(values);
    broadcast_staged(values);
  }

  void abandon(std::string_view message) noexcept override { monitor_->abandon(message); }
  void leave() noexcept override { monitor_->leave(); }

 private:
  void reduce_staged(const TensorView& values, Reduction reduction) {
    MPI_Datatype type = values.dtype() == DType::float32   ? MPI_FLOAT
                        : values.dtype() == DType::float64 ? MPI_DOUBLE
                                                           : MPI_INT64_T;
    staged(values, [&](const TensorView& piece, MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, staging_.get(), static_cast<int>(piece.size()), type,
                            reduction == Reduction::sum ? MPI_SUM : MPI_MAX, comm_, request);
    });
  }

  void broadcast_staged(const TensorView& values) {
    staged(values, [&](const TensorView& piece, MPI_Request* request) {
      return MPI_Ibcast(staging_.get(), static_cast<int>(piece.bytes()), MPI_BYTE, 0, comm_, request);
    });
  }

  /// Runs a collective call on each piece of the tensor, in the staging memory. A GPU's go through pinned memory.
  template <class Start>
  void staged(const TensorView& values, Start start) {
    monitor_->expect_healthy();
    const TensorView flat = values.reshape({values.size()});
    const auto most = static_cast<std::int64_t>(piece_bytes / size_of(values.dtype()));
    for (std::int64_t begin = 0; begin < flat.size(); begin += most) {
      const TensorView piece = flat.rows(begin, std::min(begin + most, flat.size()));
      const bool on_host = piece.device().is_cpu();
      const auto download = on_host ? nullptr : runtime::gpu().download(piece);
      std::memcpy(staging_.get(), on_host ? piece.data() : download->wait(), piece.bytes());
      MPI_Request request = MPI_REQUEST_NULL;
      check_mpi(start(piece, &request));
      monitor_->await(request);
      if (on_host) {
        std::memcpy(piece.data(), staging_.get(), piece.bytes());
      } else {
        runtime::gpu().upload(piece, staging_.get());
      }
    }
  }

  bool on_every_rank(bool own) {
    std::int64_t lacking = own ? 0 : 1;
    reduce_staged({&lacking, DType::int64, {}}, Reduction::max);
    return lacking == 0;
  }

  /// Null if the tensor goes through the host.
  Communicator* nccl_for(const TensorView& values) {
    if (values.device().is_cpu()) return nullptr;
    if (!nccl_) nccl_ = start_nccl(values.device());
    // Nothing could end a GPU's wait for a rank that has failed, so each first makes sure that all have come this far.
    if (*nccl_) on_every_rank(true);
    return nccl_->get();
  }

  /// Null on every rank if NCCL is missing or refuses on one, or if ranks share a GPU.
  std::shared_ptr<Communicator> start_nccl(const Device& device) {
    std::string reason = "it failed on another rank";
    const auto all_can = [&](auto step) {
      bool could = true;
      try {
        step();
      } catch (const DeviceError& error) {
        reason = error.what();
        could = false;
      }
      return on_every_rank(could);
    };
    NcclModule::Id id{};
    std::vector<NcclModule::Uuid> gpus(size());
    const auto prepare = [&] {
      gpus[rank()] = nccl_module().uuid_of(device);
      if (rank() == 0) id = nccl_module().make_id();
    };
    std::shared_ptr<Communicator> joined;
    if (all_can(prepare) && all_can([&] { expect_different(gpus); })) {
      broadcast_staged({id.data(), DType::uint8, {std::ssize(id)}});
      if (all_can([&] { joined = nccl_module().join(id, part_, device); })) {
        // Exit handlers run last to first, and NCCL must end before CUDA does.
        if (ends_mpi_) end_mpi_at_exit();
        return joined;
      }
    }
    if (joined) joined->abandon(reason);
    if (rank() == 0) notice(fmt::format("GPU tensors go through host memory and MPI, without NCCL: {}.", reason));
    return nullptr;
  }

  /// NCCL refuses only on the ranks that share a GPU, and the others would wait for them for ever. `gpus` has this
  /// rank's, and zeros.
  void expect_different(std::vector<NcclModule::Uuid>& gpus) {
    reduce_staged({gpus.data(), DType::int64, {size(), 2}}, Reduction::sum);
    std::map<NcclModule::Uuid, int> users;
    for (int other = 0; other < size(); ++other) {
      if (const auto [first, added] = users.emplace(gpus[other], other); !added)
        throw DeviceError{fmt::format("ranks {} and {} share a GPU", first->second, other)};
    }
  }

  void end_nccl() {
    if (!nccl_ || !*nccl_) return;
    if (failed()) (*nccl_)->abandon("a rank has failed");
    nccl_->reset();
  }

  FailureMonitor* monitor_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  Part part_;
  int local_rank_ = 0;
  bool ends_mpi_ = false;
  /// Only the pages that are used take memory.
  std::unique_ptr<std::byte[]> staging_ = std::make_unique_for_overwrite<std::byte[]>(piece_bytes);
  /// Absent until a GPU tensor has been given.
  std::optional<std::shared_ptr<Communicator>> nccl_;
};

void end_mpi(int status, void* world) {
  const auto& ranks = *static_cast<MpiCommunicator*>(world);
  if (ranks.is_forked_child()) return;
  int finalized = 0;
  if (MPI_Finalized(&finalized); finalized != 0) return;
  if (status != 0) FailureMonitor::abandon_all(fmt::format("it has exited with status {}.", status));
  FailureMonitor::leave_all();
  if (!ranks.failed()) MPI_Finalize();
}

std::shared_ptr<Communicator> join_world() {
  int started = 0;
  MPI_Initialized(&started);
  if (started == 0 && !under_launcher()) return std::make_shared<Communicator>();
  if (int provided = 0; started == 0) {
    // Only the training thread calls MPI, but it need not be the first thread.
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    if (provided < MPI_THREAD_SERIALIZED) throw Error{"Starting MPI: this one was built without support for threads."};
  }
  auto ranks = std::make_shared<MpiCommunicator>(MPI_COMM_WORLD, nullptr);
  if (started == 0) ranks->end_mpi_at_exit();
  return ranks;
}

}  // namespace

std::shared_ptr<Communicator> from_mpi_handle(int handle, void* nccl) {
  return std::make_shared<MpiCommunicator>(MPI_Comm_f2c(handle), nccl);
}

}  // namespace spotter::detail::interop

std::shared_ptr<spotter::Communicator> spotter::distributed::world() {
  // Never destroyed, since end_mpi() comes later.
  static const auto* const ranks = new std::shared_ptr<Communicator>{detail::interop::join_world()};
  if ((*ranks)->size() == 1 && detail::interop::launched_with_others()) {
    throw Error{
        "Joining the other ranks: the launcher has started several, but MPI sees a job of one. Start the program "
        "with the mpirun of the MPI that Spotter was built with, or with srun --mpi=pmix."};
  }
  return *ranks;
}
