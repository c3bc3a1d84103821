#include <fmt/format.h>

#include <charconv>
#include <spotter/runtime/device.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/stream.hpp>

#include "runtime/backend.hpp"
#include "runtime/plugin.hpp"

namespace spotter {

using namespace detail::runtime;

namespace {

/// Empty if the GPU is usable.
std::string why_unusable(int index, void (*load_more)() = nullptr) {
  // Adapters ask again for every tensor.
  thread_local int last_usable = -1;
  try {
    if (index != last_usable) gpu().probe(index);
    last_usable = index;
    if (load_more != nullptr) load_more();
    return {};
  } catch (const DeviceError& error) {
    return error.what();
  }
}

/// Asked once, so that every automatic() of a process agrees.
const std::string& why_no_first_gpu() {
  static const std::string reason = why_unusable(0, load_for_automatic_gpu);
  return reason;
}

}  // namespace

Device Device::cuda(int index) {
  if (index < 0) throw ArgumentError{fmt::format("Device::cuda: the index is {}, but GPUs count from 0.", index)};
  if (const std::string reason = why_unusable(index); !reason.empty()) {
    throw DeviceError{fmt::format("cuda:{} is not usable: {}.", index, reason)};
  }
  Device device;
  device.index_ = index;
  return device;
}

Device Device::automatic() {
  Device device;
  device.fell_back_ = !why_no_first_gpu().empty();
  device.index_ = device.fell_back_ ? -1 : 0;
  return device;
}

Device Device::parse(std::string_view text) {
  if (text == "auto") return automatic();
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    int index = 0;
    const char* const end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + prefix.size(), end, index);
    if (parsed.ec == std::errc{} && parsed.ptr == end) return cuda(index);
  }
  throw ArgumentError{fmt::format("There is no device {:?}. Choose auto, cpu, cuda or cuda:N.", text)};
}

void Device::release_cached_memory() const {
  if (!is_cpu()) gpu().release_cache(index_);
}

std::string Device::name() const { return is_cpu() ? "cpu" : fmt::format("cuda:{}", index_); }

std::string Device::description() const {
  if (!is_cpu()) return fmt::format("{} ({})", name(), gpu().model(index_));
  return fell_back_ ? fmt::format("cpu (no GPU: {})", fallback_reason()) : name();
}

std::string Device::fallback_reason() const { return fell_back_ ? why_no_first_gpu() : std::string{}; }

Stream Stream::create(Device device) {
  Stream stream{device};
  if (!device.is_cpu()) stream.handle_ = gpu().create_stream(device.index());
  return stream;
}

Stream Stream::wrap(Device device, void* native_handle) {
  if (device.is_cpu() && native_handle != nullptr) {
    throw ArgumentError{"Stream::wrap: a CUDA stream was given for the CPU. Pass the stream's Device::cuda(index)."};
  }
  Stream stream{device};
  stream.handle_ = {std::shared_ptr<void>{}, native_handle};
  return stream;
}

void Stream::synchronize() const {
  if (!device_.is_cpu()) gpu().synchronize(*this);
}

}  // namespace spotter
