// What a job needs of GPUs, with or without MPI.

#include <spotter/distributed.hpp>

#include "interop/distributed/nccl_module.hpp"
#include "runtime/backend.hpp"
#include "runtime/plugin.hpp"

namespace spotter::detail::interop {

NcclModule& nccl_module() {
  static NcclModule* const module =
      reinterpret_cast<NcclModule* (*)()>(runtime::plugin_symbol("NCCL", "libspotter_nccl.so", "spotter_nccl"))();
  return *module;
}

}  // namespace spotter::detail::interop

namespace spotter::distributed {
namespace {

bool is_usable(int index) {
  try {
    detail::runtime::gpu().make_current(index);
    return !Device::cuda(index).is_cpu();
  } catch (const DeviceError&) {
    return false;
  }
}

}  // namespace

Device local_device(const Communicator& ranks, std::string_view choice) {
  const int place = ranks.local_rank();
  if (place == 0 || (choice != "auto" && choice != "cuda")) return Device::parse(choice);
  // Trying a GPU takes memory on it, so the others are tried only if there are too few.
  if (is_usable(place)) return Device::cuda(place);
  int count = 0;
  while (count < place && is_usable(count)) ++count;
  return count > 0 && is_usable(place % count) ? Device::cuda(place % count) : Device::parse(choice);
}

std::shared_ptr<Communicator> from_nccl(void* nccl) {
  if (nccl == nullptr) throw ArgumentError{"from_nccl: the communicator is null."};
  return detail::interop::nccl_module().borrow(nccl);
}

}  // namespace spotter::distributed
