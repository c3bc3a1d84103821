#pragma once

// What tensors, streams and values ask of a device.

#include <cstddef>
#include <memory>
#include <spotter/runtime/tensor.hpp>
#include <string>

#include "runtime/units.hpp"

namespace spotter::detail::runtime {

/// Every allocation starts at a multiple of this, as CUDA's do.
inline constexpr std::size_t allocation_alignment = 256;

/// Work on memory within one device. Nothing here waits, and no tensor is empty.
class MemoryBackend {
 public:
  virtual ~MemoryBackend() = default;

  [[nodiscard]] virtual std::shared_ptr<void> allocate(std::size_t bytes, const Stream& stream) = 0;

  /// Empty if `data` points into the device's memory. Otherwise it completes "its pointer ...", and says what to do.
  [[nodiscard]] virtual std::string_view misplaced(const void* data, const Device& device) = 0;

  /// `target` is contiguous.
  virtual void clear(const TensorView& target) = 0;

  /// Queued on the target's stream.
  virtual void copy(const TensorView& target, const TensorView& source) = 0;

  /// Queued on the stream of `result`, which is contiguous.
  virtual void subtract(const TensorView& result, const TensorView& a, const TensorView& b) = 0;

  /// target = factor * source, on the target's stream. See visit_scaling() for the dtypes.
  virtual void scale(const TensorView& target, const TensorView& source, double factor) = 0;

  /// Adds to `counts`, which has a float64 for each unit.
  virtual void count_within(const TensorView& counts, const Units& units) = 0;
};

/// Bytes on their way from a GPU. It may be dropped before they arrive.
class Download {
 public:
  virtual ~Download() = default;

  [[nodiscard]] virtual bool ready() const = 0;

  /// Blocks until the bytes are there.
  [[nodiscard]] virtual const void* wait() const = 0;
};

/// What only a GPU needs. Tensors are contiguous and not empty.
class GpuBackend : public MemoryBackend {
 public:
  /// Throws DeviceError with the reason if the GPU cannot run our kernels.
  virtual void probe(int index) = 0;
  [[nodiscard]] virtual std::string model(int index) = 0;

  /// Makes it the calling thread's GPU for good, if it exists. A thread starts on GPU 0, and any call there, or return
  /// there, costs that card a context.
  virtual void make_current(int index) = 0;
  /// For a thread of our own, whose queries must not invalidate a graph that another thread is capturing.
  virtual void ignore_captures() = 0;
  /// Throws ArgumentError if the stream is being captured in a graph.
  virtual void expect_no_capture(const Stream& stream) = 0;
  virtual void release_cache(int index) = 0;

  [[nodiscard]] virtual std::shared_ptr<void> create_stream(int index) = 0;
  virtual void synchronize(const Stream& stream) = 0;

  /// Makes later work on `then` wait for the work queued so far on `first`.
  virtual void order(const Stream& first, const Stream& then) = 0;

  /// An event that notes when the work queued so far is done.
  [[nodiscard]] virtual std::shared_ptr<void> mark(const Stream& stream) = 0;

  [[nodiscard]] virtual bool is_captured(const Stream& stream) = 0;

  /// Whether the calling thread is capturing a graph on any stream, unless in relaxed mode. CUDA tells that only by
  /// refusing a query of some mark, which also invalidates the capture.
  [[nodiscard]] virtual bool interrupts_capture(void* mark) = 0;

  /// Blocks until a mark is reached, which disturbs no capture.
  virtual void wait_beside_capture(void* mark) = 0;

  /// Between two marks that have been reached.
  [[nodiscard]] virtual double seconds(void* start, void* end) = 0;

  /// `source` may change as soon as this returns.
  virtual void upload(const TensorView& target, const void* source) = 0;
  [[nodiscard]] virtual std::unique_ptr<Download> download(const TensorView& source) = 0;

  /// Blocks.
  virtual void read(void* target, const TensorView& source) = 0;
};

MemoryBackend& cpu_memory();

/// Throws DeviceError if the CUDA module cannot be loaded.
SPOTTER_API GpuBackend& gpu();

inline MemoryBackend& memory_of(const Device& device) { return device.is_cpu() ? cpu_memory() : gpu(); }

}  // namespace spotter::detail::runtime
