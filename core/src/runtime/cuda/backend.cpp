#include "runtime/backend.hpp"

#include <fmt/format.h>

#include <spotter/runtime/error.hpp>

#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/device_memory.hpp"
#include "runtime/cuda/elementwise.hpp"
#include "runtime/cuda/staging.hpp"

namespace spotter::detail::runtime {
namespace {

/// Throws the reason, as a clause, why CUDA cannot be used at all.
[[noreturn]] void throw_unavailable(cudaError_t status) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  cudaGetLastError();
  if (driver == 0 || status == cudaErrorStubLibrary) throw DeviceError{"no NVIDIA driver is installed"};
  if (status == cudaErrorNoDevice) throw DeviceError{"the NVIDIA driver finds no GPU"};
  if (status == cudaErrorInsufficientDriver) {
    throw DeviceError{fmt::format("the NVIDIA driver is for CUDA {}.{}, and this build needs CUDA {}", driver / 1000,
                                  driver % 1000 / 10, CUDART_VERSION / 1000)};
  }
  throw DeviceError{fmt::format("CUDA cannot start ({})", cudaGetErrorString(status))};
}

cudaDeviceProp properties_of(int index) {
  expect_not_forked();
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "describing a GPU");
  return properties;
}

/// Sets, for a scope, which captures forbid the calling thread to wait or query.
struct CaptureMode {
  explicit CaptureMode(cudaStreamCaptureMode mode) : earlier{mode} {
    check(cudaThreadExchangeStreamCaptureMode(&earlier), "changing a thread's capture mode");
  }
  CaptureMode(const CaptureMode&) = delete;
  CaptureMode& operator=(const CaptureMode&) = delete;
  ~CaptureMode() { cudaThreadExchangeStreamCaptureMode(&earlier); }

  cudaStreamCaptureMode earlier;
};

class CudaRuntime final : public GpuBackend {
 public:
  void probe(int index) override {
    expect_not_forked();
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) throw_unavailable(status);
    if (index >= count)
      throw DeviceError{fmt::format("the NVIDIA driver finds {} GPU{}", count, count == 1 ? "" : "s")};
    const DeviceScope scope{index};
    if (const cudaError_t status = find_kernels(); status != cudaSuccess) {
      cudaGetLastError();
      const cudaDeviceProp card = properties_of(index);
      throw DeviceError{fmt::format("this build's kernels cannot run on {}, of compute capability {}.{} ({})",
                                    card.name, card.major, card.minor, cudaGetErrorString(status))};
    }
  }

  std::string model(int index) override { return properties_of(index).name; }

  void make_current(int index) override {
    if (!is_forked_child() && cudaSetDevice(index) != cudaSuccess) cudaGetLastError();
  }

  void ignore_captures() override {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    if (!is_forked_child() && cudaThreadExchangeStreamCaptureMode(&mode) != cudaSuccess) cudaGetLastError();
  }

  void expect_no_capture(const Stream& stream) override {
    const DeviceScope scope{stream};
    expect_not_capturing(native(stream));
  }

  void release_cache(int index) override { release_device_memory(index); }

  std::shared_ptr<void> create_stream(int index) override {
    const DeviceScope scope{index};
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
    return {stream, [index](cudaStream_t done) {
              if (is_forked_child()) return;
              release_stream_memory(index, done);
              cudaStreamDestroy(done);
            }};
  }

  void synchronize(const Stream& stream) override {
    const DeviceScope scope{stream};
    check(cudaStreamSynchronize(native(stream)), "running queued work");
  }

  void order(const Stream& first, const Stream& then) override {
    const DeviceScope scope{first};
    cudaEvent_t made = nullptr;
    check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "making an event");
    const std::shared_ptr<CUevent_st> event{made, cudaEventDestroy};
    check(cudaEventRecord(event.get(), native(first)), "recording an event");
    check(cudaStreamWaitEvent(native(then), event.get()), "ordering two streams");
  }

  std::shared_ptr<void> mark(const Stream& stream) override {
    const DeviceScope scope{stream};
    cudaEvent_t made = nullptr;
    check(cudaEventCreate(&made), "making an event");
    std::shared_ptr<void> event{made, [](cudaEvent_t done) {
                                  if (!is_forked_child()) cudaEventDestroy(done);
                                }};
    check(cudaEventRecord(made, native(stream)), "recording an event");
    return event;
  }

  bool is_captured(const Stream& stream) override {
    // The default stream is never captured, and to ask fails while a blocking stream is.
    if (stream.native_handle() == nullptr) return false;
    const DeviceScope scope{stream};
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(native(stream), &status), "asking whether a stream is being captured");
    return status != cudaStreamCaptureStatusNone;
  }

  bool interrupts_capture(void* mark) override {
    const CaptureMode own_captures_only{cudaStreamCaptureModeThreadLocal};
    if (own_captures_only.earlier == cudaStreamCaptureModeRelaxed) return false;
    const cudaError_t status = cudaEventQuery(static_cast<cudaEvent_t>(mark));
    if (status != cudaErrorStreamCaptureUnsupported) return false;
    cudaGetLastError();
    return true;
  }

  void wait_beside_capture(void* mark) override {
    const CaptureMode relaxed{cudaStreamCaptureModeRelaxed};
    check(cudaEventSynchronize(static_cast<cudaEvent_t>(mark)), "running queued work");
  }

  double seconds(void* start, void* end) override {
    expect_not_forked();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, static_cast<cudaEvent_t>(start), static_cast<cudaEvent_t>(end)),
          "timing queued work");
    return milliseconds / 1e3;
  }

  std::shared_ptr<void> allocate(std::size_t bytes, const Stream& stream) override {
    return allocate_on_device(bytes, stream);
  }

  std::string_view misplaced(const void* data, const Device& device) override {
    const DeviceScope scope{device.index()};
    cudaPointerAttributes place{};
    check(cudaPointerGetAttributes(&place, data), "locating a pointer");
    if (place.type == cudaMemoryTypeManaged) return {};
    if (place.type != cudaMemoryTypeDevice) return "is to host memory. Give Device::cpu(), or copy it to the GPU.";
    return place.device == device.index() ? ""
                                          : "is to the memory of another GPU. Give that one's Device::cuda(index).";
  }

  void clear(const TensorView& target) override {
    const DeviceScope scope{target.stream()};
    check(cudaMemsetAsync(target.data(), 0, target.bytes(), native(target.stream())), "clearing a tensor");
  }

  void copy(const TensorView& target, const TensorView& source) override {
    const DeviceScope scope{target.stream()};
    if (!target.is_contiguous() || !source.is_contiguous()) return copy_elements(target, source);
    check(cudaMemcpyAsync(target.data(), source.data(), source.bytes(), cudaMemcpyDeviceToDevice,
                          native(target.stream())),
          "copying a tensor");
  }

  void subtract(const TensorView& result, const TensorView& a, const TensorView& b) override {
    const DeviceScope scope{result.stream()};
    subtract_elements(result, a, b);
  }

  void scale(const TensorView& target, const TensorView& source, double factor) override {
    const DeviceScope scope{target.stream()};
    scale_elements(target, source, factor);
  }

  void count_within(const TensorView& counts, const Units& units) override {
    const DeviceScope scope{counts.stream()};
    count_elements_within(counts, units);
  }

  void upload(const TensorView& target, const void* source) override {
    upload_staged(target.data(), source, target.bytes(), target.stream());
  }

  std::unique_ptr<Download> download(const TensorView& source) override {
    return download_staged(source.data(), source.bytes(), source.stream());
  }

  void read(void* target, const TensorView& source) override {
    const DeviceScope scope{source.stream()};
    check(cudaMemcpyAsync(target, source.data(), source.bytes(), cudaMemcpyDeviceToHost, native(source.stream())),
          "copying from the GPU");
    synchronize(source.stream());
  }
};

}  // namespace

extern "C" SPOTTER_API GpuBackend* spotter_cuda_runtime() { return new CudaRuntime; }

}  // namespace spotter::detail::runtime
