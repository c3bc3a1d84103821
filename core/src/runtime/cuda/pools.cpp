#include "runtime/cuda/pools.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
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

namespace spotter::detail::runtime {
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

/// The stream of a block on which no work is queued.
constexpr unsigned long long any_stream = ~0ULL;

/// A replay would use blocks that the pools have since given to others.
void expect_no_capture(const Stream& stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(native(stream), &status), "asking whether a stream is being captured");
  if (status == cudaStreamCaptureStatusNone) return;
  throw ArgumentError{
      "The stream is being captured in a CUDA graph, and of Spotter's calls only StatisticsPlan::run() can be."};
}

/// Rounds up to one of 16 sizes in each doubling, which wastes at most 6%.
Kind kind_for(std::size_t bytes, const Stream& stream) {
  expect_no_capture(stream);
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
    for (const unsigned long long stream : {kind.stream, any_stream}) {
      const auto found = blocks_.find({kind.device, stream, kind.bytes});
      if (found == blocks_.end() || found->second.empty()) continue;
      const Block block = found->second.back();
      found->second.pop_back();
      return block;
    }
    return std::nullopt;
  }

  void share(int device, unsigned long long stream) {
    const std::lock_guard lock{mutex_};
    for (auto own = blocks_.lower_bound({device, stream, 0});
         own != blocks_.end() && own->first.device == device && own->first.stream == stream; own = blocks_.erase(own)) {
      std::ranges::copy(own->second, std::back_inserter(blocks_[{device, any_stream, own->first.bytes}]));
    }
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
  free_unused_blocks(kind.device);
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
    auto& [mutex, by_capacity] = of(stream.device().index());
    const std::lock_guard lock{mutex};
    std::deque<Pinned>& used = by_capacity[capacity];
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
  /// Each GPU has a lock of its own, since a wait for one must not hold up the thread that feeds another.
  struct Blocks {
    std::mutex mutex;
    /// Oldest first.
    std::map<std::size_t, std::deque<Pinned>> by_capacity;
  };

  Blocks& of(int device) {
    const std::lock_guard lock{mutex_};
    return devices_[device];
  }

  std::mutex mutex_;
  std::map<int, Blocks> devices_;
};

/// Destroyed streams, whose blocks any other may have once their work is done.
class RetiredStreams {
 public:
  struct Retired {
    int device;
    unsigned long long stream;
    cudaEvent_t done;

    void share_blocks() const {
      the<FreeBlocks<void*>>().share(device, stream);
      the<FreeBlocks<Pinned>>().share(device, stream);
    }
  };

  void add(const Retired& retired) {
    const std::lock_guard lock{mutex_};
    streams_.push_back(retired);
  }

  void share_finished() {
    const std::lock_guard lock{mutex_};
    std::erase_if(streams_, [](const Retired& retired) {
      if (cudaEventQuery(retired.done) != cudaSuccess) return false;
      cudaEventDestroy(retired.done);
      retired.share_blocks();
      return true;
    });
  }

 private:
  std::mutex mutex_;
  std::vector<Retired> streams_;
};

template <class Block>
std::optional<Block> reuse(const Kind& kind) {
  if (const std::optional<Block> block = the<FreeBlocks<Block>>().take(kind)) return block;
  the<RetiredStreams>().share_finished();
  return the<FreeBlocks<Block>>().take(kind);
}

class StagedDownload final : public Download {
 public:
  StagedDownload(const Kind& kind, const Pinned& block, Stream stream)
      : kind_{kind}, block_{block}, stream_{std::move(stream)} {}
  StagedDownload(const StagedDownload&) = delete;
  StagedDownload& operator=(const StagedDownload&) = delete;
  ~StagedDownload() override {
    the<FreeBlocks<Pinned>>().put({kind_.device, arrived_ ? any_stream : kind_.stream, kind_.bytes}, block_);
  }

  [[nodiscard]] bool ready() const override { return block_.ready(); }

  [[nodiscard]] const void* wait() const override {
    if (!block_.ready()) block_.wait();
    arrived_ = true;
    return block_.memory;
  }

 private:
  Kind kind_;
  Pinned block_;
  /// Not retired before its block is back.
  Stream stream_;
  mutable std::atomic<bool> arrived_ = false;
};

}  // namespace

std::shared_ptr<void> allocate_on_device(std::size_t bytes, const Stream& stream) {
  const DeviceScope scope{stream};
  const Kind kind = kind_for(bytes, stream);
  const std::optional<void*> reused = reuse<void*>(kind);
  // The deleter holds the stream, so that it is not retired before its block is back.
  return {reused ? *reused : allocate_fresh(kind),
          [kind, stream](void* block) { the<FreeBlocks<void*>>().put(kind, block); }};
}

void free_unused_blocks(int device) {
  const DeviceScope scope{device};
  const std::vector<void*> blocks = the<FreeBlocks<void*>>().take_all(device);
  check(cudaDeviceSynchronize(), "finishing work to free memory");
  for (void* const block : blocks) check(cudaFree(block), "freeing memory");
}

void retire_blocks_of(int device, cudaStream_t stream) noexcept try {
  const DeviceScope scope{device};
  RetiredStreams::Retired retired{device, 0, nullptr};
  check(cudaStreamGetId(stream, &retired.stream), "identifying a stream");
  if (cudaStreamQuery(stream) == cudaSuccess) return retired.share_blocks();
  check(cudaEventCreateWithFlags(&retired.done, cudaEventDisableTiming), "making an event");
  check(cudaEventRecord(retired.done, stream), "recording an event");
  the<RetiredStreams>().add(retired);
} catch (const std::exception&) {
  return;  // CUDA has failed or is gone, so nobody needs the blocks.
}

void upload_staged(void* target, const void* source, std::size_t bytes, const Stream& stream) {
  const DeviceScope scope{stream};
  expect_no_capture(stream);
  for (std::size_t done = 0; done < bytes; done += Uploads::piece_bytes) {
    the<Uploads>().copy(static_cast<std::byte*>(target) + done, static_cast<const std::byte*>(source) + done,
                        std::min(Uploads::piece_bytes, bytes - done), stream);
  }
}

std::unique_ptr<Download> download_staged(const void* source, std::size_t bytes, const Stream& stream) {
  const DeviceScope scope{stream};
  const Kind kind = kind_for(bytes, stream);
  const std::optional<Pinned> reused = reuse<Pinned>(kind);
  const Pinned block = reused ? *reused : the<Slabs>().cut(kind.bytes);
  auto download = std::make_unique<StagedDownload>(kind, block, stream);
  check(cudaMemcpyAsync(block.memory, source, bytes, cudaMemcpyDeviceToHost, native(stream)), "copying from the GPU");
  check(cudaEventRecord(block.copied, native(stream)), "recording an event");
  return download;
}

}  // namespace spotter::detail::runtime
