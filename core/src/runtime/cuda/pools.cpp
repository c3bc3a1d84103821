#include "runtime/cuda/pools.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <spotter/runtime/error.hpp>
#include <tuple>
#include <vector>

#include "runtime/cuda/calls.hpp"

namespace spotter {
namespace {

constexpr std::size_t megabyte = std::size_t{1} << 20;

/// Which blocks can stand in for each other. A stream's id, unlike its handle, is never given to another stream.
struct Kind {
  int device;
  unsigned long long stream;
  std::size_t bytes;

  friend bool operator<(const Kind& a, const Kind& b) {
    return std::tie(a.device, a.stream, a.bytes) < std::tie(b.device, b.stream, b.bytes);
  }
};

/// Rounds up to one of 16 sizes in each doubling, which wastes at most 6%.
Kind kind_for(std::size_t bytes, const Stream& stream) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 16, allocation_alignment);
  Kind kind{stream.device().index(), 0, (bytes + step - 1) / step * step};
  check(cudaStreamGetId(native(stream), &kind.stream), "identifying a stream");
  return kind;
}

template <class Block>
class FreeBlocks {
 public:
  std::optional<Block> take(const Kind& kind) {
    const std::lock_guard lock{mutex_};
    std::vector<Block>& blocks = blocks_[kind];
    if (blocks.empty()) return std::nullopt;
    const Block block = blocks.back();
    blocks.pop_back();
    return block;
  }

  void put(const Kind& kind, Block block) {
    const std::lock_guard lock{mutex_};
    blocks_[kind].push_back(block);
  }

  std::vector<Block> take_all(int device) {
    const std::lock_guard lock{mutex_};
    std::vector<Block> all;
    for (auto& [kind, blocks] : blocks_) {
      if (kind.device != device) continue;
      all.insert(all.end(), blocks.begin(), blocks.end());
      blocks.clear();
    }
    return all;
  }

 private:
  std::mutex mutex_;
  std::map<Kind, std::vector<Block>> blocks_;
};

/// The pools are never destroyed: static objects may hold tensors, and CUDA may be gone by then.
template <class Pool>
Pool& the() {
  static auto* const pool = new Pool;
  return *pool;
}

/// Null if the memory does not fit.
void* try_allocate(std::size_t bytes) {
  void* memory = nullptr;
  try {
    check(cudaMalloc(&memory, bytes), "allocating device memory");
    return memory;
  } catch (const OutOfMemoryError&) {
    return nullptr;
  }
}

void* allocate_fresh(const Kind& kind) {
  if (void* const memory = try_allocate(kind.bytes)) return memory;
  check(cudaDeviceSynchronize(), "finishing work to free memory");
  for (void* const block : the<FreeBlocks<void*>>().take_all(kind.device)) check(cudaFree(block), "freeing memory");
  if (void* const memory = try_allocate(kind.bytes)) return memory;

  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measuring free memory");
  const auto megabytes = [](std::size_t bytes) { return static_cast<double>(bytes) / 1e6; };
  throw OutOfMemoryError{
      fmt::format("cuda:{} is out of memory: {:.1f} MB were asked for, and {:.1f} of {:.1f} MB are free. Use a smaller "
                  "batch, model or data set, or the CPU.",
                  kind.device, megabytes(kind.bytes), megabytes(free), megabytes(total))};
}

/// Pinned memory, with the event that marks the end of the last copy through it.
struct Pinned {
  std::byte* memory;
  cudaEvent_t copied;

  [[nodiscard]] bool ready() const {
    const cudaError_t status = cudaEventQuery(copied);
    if (status == cudaErrorNotReady) return false;
    check(status, "running queued work");
    return true;
  }

  void wait() const { check(cudaEventSynchronize(copied), "running queued work"); }
};

/// Cuts pinned blocks from slabs, since each pinning takes milliseconds.
class Slabs {
 public:
  Pinned cut(std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    if (bytes > left_) {
      const std::size_t slab_bytes = std::max(bytes, 4 * megabyte);
      void* slab = nullptr;
      check(cudaHostAlloc(&slab, slab_bytes, cudaHostAllocPortable), "allocating pinned memory");
      next_ = static_cast<std::byte*>(slab);
      left_ = slab_bytes;
    }
    Pinned block{next_, nullptr};
    // A thread that waits for this event sleeps, and leaves its core to training.
    check(cudaEventCreateWithFlags(&block.copied, cudaEventDisableTiming | cudaEventBlockingSync), "making an event");
    next_ += bytes;
    left_ -= bytes;
    return block;
  }

 private:
  std::mutex mutex_;
  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
};

/// The host writes these blocks, so stream order is not enough: each is reused only once its copy is done.
class Uploads {
 public:
  static constexpr std::size_t piece_bytes = 4 * megabyte;

  void copy(void* target, const void* source, std::size_t bytes, const Stream& stream) {
    const std::size_t capacity = std::max(std::bit_ceil(bytes), allocation_alignment);
    const std::lock_guard lock{mutex_};
    std::deque<Pinned>& used = used_[{stream.device().index(), 0, capacity}];
    if (used.size() * capacity >= 64 * megabyte) used.front().wait();
    if (!used.empty() && used.front().ready()) {
      used.push_back(used.front());
      used.pop_front();
    } else {
      used.push_back(the<Slabs>().cut(capacity));
    }
    const Pinned& block = used.back();
    std::memcpy(block.memory, source, bytes);
    check(cudaMemcpyAsync(target, block.memory, bytes, cudaMemcpyHostToDevice, native(stream)), "copying to the GPU");
    check(cudaEventRecord(block.copied, native(stream)), "recording an event");
  }

 private:
  std::mutex mutex_;
  /// Oldest first.
  std::map<Kind, std::deque<Pinned>> used_;
};

class StagedDownload final : public Download {
 public:
  StagedDownload(const Kind& kind, const Pinned& block) : kind_{kind}, block_{block} {}
  StagedDownload(const StagedDownload&) = delete;
  StagedDownload& operator=(const StagedDownload&) = delete;
  ~StagedDownload() override { the<FreeBlocks<Pinned>>().put(kind_, block_); }

  [[nodiscard]] bool ready() const override { return block_.ready(); }

  [[nodiscard]] const void* wait() const override {
    if (!block_.ready()) block_.wait();
    return block_.memory;
  }

 private:
  Kind kind_;
  Pinned block_;
};

}  // namespace

std::shared_ptr<void> allocate_on_device(std::size_t bytes, const Stream& stream) {
  const DeviceScope scope{stream};
  const Kind kind = kind_for(bytes, stream);
  const std::optional<void*> reused = the<FreeBlocks<void*>>().take(kind);
  return {reused ? *reused : allocate_fresh(kind), [kind](void* block) { the<FreeBlocks<void*>>().put(kind, block); }};
}

void upload_staged(void* target, const void* source, std::size_t bytes, const Stream& stream) {
  const DeviceScope scope{stream};
  for (std::size_t done = 0; done < bytes; done += Uploads::piece_bytes) {
    the<Uploads>().copy(static_cast<std::byte*>(target) + done, static_cast<const std::byte*>(source) + done,
                        std::min(Uploads::piece_bytes, bytes - done), stream);
  }
}

std::unique_ptr<Download> download_staged(const void* source, std::size_t bytes, const Stream& stream) {
  const DeviceScope scope{stream};
  const Kind kind = kind_for(bytes, stream);
  const std::optional<Pinned> reused = the<FreeBlocks<Pinned>>().take(kind);
  const Pinned block = reused ? *reused : the<Slabs>().cut(kind.bytes);
  auto download = std::make_unique<StagedDownload>(kind, block);
  check(cudaMemcpyAsync(block.memory, source, bytes, cudaMemcpyDeviceToHost, native(stream)), "copying from the GPU");
  check(cudaEventRecord(block.copied, native(stream)), "recording an event");
  return download;
}

}  // namespace spotter
