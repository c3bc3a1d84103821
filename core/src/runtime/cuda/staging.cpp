#include "runtime/cuda/staging.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

#include "runtime/cuda/calls.hpp"

namespace spotter::detail::runtime {
namespace {

constexpr std::size_t megabyte = std::size_t{1} << 20;

/// Never destroyed: static objects may hold values, and CUDA may be gone by then.
template <class T>
T& singleton() {
  static auto* const one = new T;
  return *one;
}

std::size_t capacity_for(std::size_t bytes) { return std::max(std::bit_ceil(bytes), allocation_alignment); }

/// Pinned memory, with the event that marks the end of the last copy through it.
struct Pinned {
  std::byte* memory;
  cudaEvent_t copied;

  [[nodiscard]] bool ready() const {
    expect_not_forked();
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
    const std::size_t capacity = capacity_for(bytes);
    auto& [mutex, by_capacity] = of(stream.device().index());
    const std::lock_guard lock{mutex};
    std::deque<Pinned>& used = by_capacity[capacity];
    if (used.size() * capacity >= 64 * megabyte) used.front().wait();
    if (!used.empty() && used.front().ready()) {
      used.push_back(used.front());
      used.pop_front();
    } else {
      used.push_back(singleton<Slabs>().cut(capacity));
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

/// The GPU writes these blocks, so the stream of an unfinished copy may have its block again at once.
class DownloadBlocks {
 public:
  /// A device, and a capacity.
  using Kind = std::pair<int, std::size_t>;

  Pinned take(const Kind& kind, StreamId stream) {
    const std::lock_guard lock{mutex_};
    std::deque<Spare>& spare = spare_[kind];
    const auto usable = std::ranges::find_if(
        spare, [&](const Spare& one) { return !one.busy_on || one.busy_on == stream || one.block.ready(); });
    if (usable == spare.end()) return singleton<Slabs>().cut(kind.second);
    const Pinned block = usable->block;
    spare.erase(usable);
    return block;
  }

  void put(const Kind& kind, const Pinned& block, std::optional<StreamId> busy_on) {
    const std::lock_guard lock{mutex_};
    std::deque<Spare>& spare = spare_[kind];
    spare.insert(busy_on ? spare.end() : spare.begin(), {block, busy_on});
  }

 private:
  struct Spare {
    Pinned block;
    std::optional<StreamId> busy_on;
  };

  std::mutex mutex_;
  /// Those known to be idle come first.
  std::map<Kind, std::deque<Spare>> spare_;
};

class StagedDownload final : public Download {
 public:
  StagedDownload(std::size_t bytes, const Stream& stream)
      : kind_{stream.device().index(), capacity_for(bytes)},
        stream_{id_of(native(stream))},
        block_{singleton<DownloadBlocks>().take(kind_, stream_)} {}
  StagedDownload(const StagedDownload&) = delete;
  StagedDownload& operator=(const StagedDownload&) = delete;
  ~StagedDownload() override {
    if (!is_forked_child())
      singleton<DownloadBlocks>().put(kind_, block_, arrived_ ? std::nullopt : std::optional{stream_});
  }

  void start(const void* source, std::size_t bytes, cudaStream_t stream) const {
    check(cudaMemcpyAsync(block_.memory, source, bytes, cudaMemcpyDeviceToHost, stream), "copying from the GPU");
    check(cudaEventRecord(block_.copied, stream), "recording an event");
  }

  [[nodiscard]] bool ready() const override { return block_.ready(); }

  [[nodiscard]] const void* wait() const override {
    if (!block_.ready()) block_.wait();
    arrived_ = true;
    return block_.memory;
  }

 private:
  DownloadBlocks::Kind kind_;
  StreamId stream_;
  Pinned block_;
  mutable std::atomic<bool> arrived_ = false;
};

}  // namespace

void upload_staged(void* target, const void* source, std::size_t bytes, const Stream& stream) {
  const DeviceScope scope{stream};
  expect_not_capturing(native(stream));
  for (std::size_t done = 0; done < bytes; done += Uploads::piece_bytes) {
    singleton<Uploads>().copy(static_cast<std::byte*>(target) + done, static_cast<const std::byte*>(source) + done,
                              std::min(Uploads::piece_bytes, bytes - done), stream);
  }
}

std::unique_ptr<Download> download_staged(const void* source, std::size_t bytes, const Stream& stream) {
  const DeviceScope scope{stream};
  auto download = std::make_unique<StagedDownload>(bytes, stream);
  download->start(source, bytes, native(stream));
  return download;
}

}  // namespace spotter::detail::runtime
