#pragma once

// NCCL is behind a module of its own, so that a program starts, and uses its GPU, where NCCL is missing.

#include <array>
#include <memory>
#include <spotter/runtime/communicator.hpp>

namespace spotter::detail::interop {

class NcclModule {
 public:
  /// An `ncclUniqueId`.
  using Id = std::array<std::uint8_t, 128>;

  /// A GPU's UUID, which differs among all GPUs of all machines.
  using Uuid = std::array<std::int64_t, 2>;

  virtual ~NcclModule() = default;

  // Each throws DeviceError if NCCL fails.
  [[nodiscard]] virtual Uuid uuid_of(const Device& device) = 0;
  [[nodiscard]] virtual Id make_id() = 0;
  /// A collective call, with the id that one rank made. Tell the result of a failure with abandon() before dropping it.
  [[nodiscard]] virtual std::shared_ptr<Communicator> join(const Id& id, Part part, const Device& device) = 0;
  [[nodiscard]] virtual std::shared_ptr<Communicator> borrow(void* nccl) = 0;
};

/// Throws DeviceError with the reason if it cannot be loaded.
NcclModule& nccl_module();

/// Throws ArgumentError for a tensor that a collective call cannot take.
inline void check_operand(const TensorView& values, bool reduced) {
  const DType dtype = values.dtype();
  if (values.is_contiguous() &&
      (!reduced || dtype == DType::float32 || dtype == DType::float64 || dtype == DType::int64))
    return;
  throw ArgumentError{"A collective call needs a contiguous tensor, and all_reduce one of float32, float64 or int64."};
}

}  // namespace spotter::detail::interop
