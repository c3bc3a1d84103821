#include "runtime/cuda/device_memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <spotter/runtime/error.hpp>
#include <vector>

#include "runtime/backend.hpp"
#include "runtime/cuda/calls.hpp"

namespace spotter::detail::runtime {
namespace {

/// Before a stream takes more from the pool, it frees all but this much of what it has dropped. So it never holds
/// more than this beyond the most that it has used at once.
constexpr std::size_t most_spare_bytes = 16'000'000;

/// Rounds up to one of 32 sizes in each doubling, which wastes at most 3%.
std::size_t block_size(std::size_t bytes) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 32, allocation_alignment);
  return (bytes + step - 1) / step * step;
}

/// The blocks that one stream has dropped. Only later work on that stream may use them.
class SpareBlocks {
 public:
  /// Null if there is none of that size.
  void* take(std::size_t size) {
    const auto found = by_size_.find(size);
    if (found == by_size_.end()) return nullptr;
    std::vector<void*>& blocks = found->second.blocks;
    void* const block = blocks.back();
    blocks.pop_back();
    if (blocks.empty()) by_size_.erase(found);
    bytes_ -= size;
    return block;
  }

  void put(std::size_t size, void* block) {
    by_size_[size].blocks.push_back(block);
    by_size_[size].last_put = ++puts_;
    bytes_ += size;
  }

  /// Takes blocks of the sizes that have gone unused longest, until at most `bytes` are left.
  template <class Free>
  void trim(std::size_t bytes, Free free) {
    while (bytes_ > bytes)
      free(take(std::ranges::min_element(by_size_, {}, [](const auto& one) { return one.second.last_put; })->first));
  }

 private:
  struct OfOneSize {
    std::vector<void*> blocks;
    std::uint64_t last_put = 0;
  };

  std::map<std::size_t, OfOneSize> by_size_;
  std::size_t bytes_ = 0;
  std::uint64_t puts_ = 0;
};

/// The device must be current in every call but put().
class DeviceMemory {
 public:
  /// Never destroyed: static objects may hold tensors, and CUDA may be gone by then.
  static DeviceMemory& of(int device) {
    static std::mutex mutex;
    static auto& all = *new std::map<int, DeviceMemory>;
    const std::lock_guard lock{mutex};
    return all.try_emplace(device, device).first->second;
  }

  /// A pool of our own leaves the settings of the program's default pool alone.
  explicit DeviceMemory(int device) {
    int supported = 0;
    check(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, device), "describing a GPU");
    if (supported == 0) return;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    check(cudaMemPoolCreate(&pool_, &properties), "making a memory pool");
    // Otherwise the pool gives its free memory back to the driver whenever a stream is synchronised.
    std::uint64_t keep_all = UINT64_MAX;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all), "making a memory pool");
  }

  /// Null if it does not fit.
  void* take(std::size_t size, cudaStream_t stream, StreamId id) try {
    const std::lock_guard lock{mutex_};
    if (void* const spare = spare_[id].take(size)) return spare;
    trim(id, stream, most_spare_bytes);
    void* block = nullptr;
    check(pool_ != nullptr ? cudaMallocFromPoolAsync(&block, size, pool_, stream) : cudaMalloc(&block, size),
          "allocating device memory");
    return block;
  } catch (const OutOfMemoryError&) {
    return nullptr;
  }

  void put(std::size_t size, void* block, StreamId id) {
    const std::lock_guard lock{mutex_};
    spare_[id].put(size, block);
  }

  void release(cudaStream_t stream) {
    const StreamId id = id_of(stream);
    const std::lock_guard lock{mutex_};
    trim(id, stream, 0);
    spare_.erase(id);
  }

  /// A borrowed stream may be gone, so this waits for the whole device instead of freeing in stream order.
  void release_all() {
    std::map<StreamId, SpareBlocks> all;
    {
      const std::lock_guard lock{mutex_};
      all.swap(spare_);
    }
    check(cudaDeviceSynchronize(), "finishing work to free memory");
    for (auto& [id, spare] : all) spare.trim(0, [](void* block) { check(cudaFree(block), "freeing memory"); });
    if (pool_ != nullptr) check(cudaMemPoolTrimTo(pool_, 0), "freeing memory");
  }

 private:
  void trim(StreamId id, cudaStream_t stream, std::size_t bytes) {
    spare_[id].trim(bytes, [&](void* block) {
      check(pool_ != nullptr ? cudaFreeAsync(block, stream) : cudaFree(block), "freeing memory");
    });
  }

  /// Null on a GPU that has no pools, as some virtual ones do not.
  cudaMemPool_t pool_ = nullptr;
  std::mutex mutex_;
  std::map<StreamId, SpareBlocks> spare_;
};

[[noreturn]] void throw_out_of_memory(std::size_t bytes, const Device& device) {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measuring free memory");
  const auto megabytes = [](std::size_t count) { return static_cast<double>(count) / 1e6; };
  throw OutOfMemoryError{
      fmt::format("{} is out of memory: {:.1f} MB were asked for, and {:.1f} of {:.1f} MB are free. Use a smaller "
                  "batch, model or data set, or the CPU.",
                  device.name(), megabytes(bytes), megabytes(free), megabytes(total))};
}

}  // namespace

std::shared_ptr<void> allocate_on_device(std::size_t bytes, const Stream& stream) {
  const DeviceScope scope{stream};
  const StreamId id = id_of(native(stream));
  const std::size_t size = block_size(bytes);
  DeviceMemory& memory = DeviceMemory::of(stream.device().index());
  void* block = memory.take(size, native(stream), id);
  if (block == nullptr) {
    memory.release_all();
    block = memory.take(size, native(stream), id);
  }
  if (block == nullptr) throw_out_of_memory(size, stream.device());
  // The deleter holds the stream, so that the block is back before the stream's memory is released.
  return {block, [&memory, size, id, stream](void* dropped) {
            if (!is_forked_child()) memory.put(size, dropped, id);
          }};
}

void release_device_memory(int device) {
  const DeviceScope scope{device};
  DeviceMemory::of(device).release_all();
}

void release_stream_memory(int device, cudaStream_t stream) noexcept try {
  const DeviceScope scope{device};
  DeviceMemory::of(device).release(stream);
} catch (const std::exception&) {
  return;  // CUDA has failed or is gone, so nobody needs the blocks.
}

}  // namespace spotter::detail::runtime
