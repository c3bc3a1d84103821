#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <new>
#include <spotter/runtime/error.hpp>

#include "runtime/backend.hpp"
#include "runtime/difference.hpp"
#include "runtime/scaling.hpp"

namespace spotter::detail::runtime {
namespace {

class CpuMemory final : public MemoryBackend {
 public:
  std::shared_ptr<void> allocate(std::size_t bytes, const Stream&) override {
    constexpr std::align_val_t alignment{allocation_alignment};
    void* const memory = ::operator new(bytes, alignment, std::nothrow);
    if (memory == nullptr) {
      throw OutOfMemoryError{
          fmt::format("Allocating {} bytes on cpu: out of memory. Use a smaller batch or model.", bytes)};
    }
    return {memory, [](void* freed) { ::operator delete(freed, alignment); }};
  }

  std::string_view misplaced(const void* data, const Device&) override {
    // Asking CUDA would start it. With no valid action this call changes nothing, but it first reads its argument.
    constexpr std::uintptr_t mask_bytes = 8;
    const std::uintptr_t word = reinterpret_cast<std::uintptr_t>(data) / mask_bytes * mask_bytes;
    if (syscall(SYS_rt_sigprocmask, -1, word, nullptr, mask_bytes) == -1 && errno != EFAULT) return {};
    return "is to no memory that the host can read. For GPU memory, give Device::cuda() or your Stream::wrap().";
  }

  void clear(const TensorView& target) override { std::memset(target.data(), 0, target.bytes()); }

  void copy(const TensorView& target, const TensorView& source) override {
    const Layout to = Layout::of(target);
    const Layout from = Layout::of(source);
    if (to.contiguous() && from.contiguous()) {
      std::memcpy(target.data(), source.data(), target.bytes());
      return;
    }
    visit_dtype(target.dtype(), [&]<class T>(T) {
      for (std::int64_t index = 0; index < target.size(); ++index) {
        static_cast<T*>(target.data())[to.offset(index)] = static_cast<const T*>(source.data())[from.offset(index)];
      }
    });
  }

  void subtract(const TensorView& result, const TensorView& a, const TensorView& b) override {
    const Layout a_layout = Layout::of(a);
    const Layout b_layout = Layout::of(b);
    visit_dtype(a.dtype(), [&, size = result.size()]<class T>(T) {
      auto* const out = static_cast<Real<T>*>(result.data());
      const auto* const left = static_cast<const T*>(a.data());
      const auto* const right = static_cast<const T*>(b.data());
      if (a_layout.contiguous() && b_layout.contiguous()) {
        for (std::int64_t index = 0; index < size; ++index) out[index] = stored_difference(left[index], right[index]);
        return;
      }
      for (std::int64_t index = 0; index < size; ++index) {
        out[index] = stored_difference(left[a_layout.offset(index)], right[b_layout.offset(index)]);
      }
    });
  }

  void scale(const TensorView& target, const TensorView& source, double factor) override {
    const Layout to = Layout::of(target);
    const Layout from = Layout::of(source);
    visit_scaling(target.dtype(), source.dtype(), [&, size = target.size()]<class To, class From>(To, From) {
      auto* const out = static_cast<To*>(target.data());
      const auto* const in = static_cast<const From*>(source.data());
      if (to.contiguous() && from.contiguous()) {
        for (std::int64_t index = 0; index < size; ++index) out[index] = scaled<To>(in[index], factor);
        return;
      }
      for (std::int64_t index = 0; index < size; ++index)
        out[to.offset(index)] = scaled<To>(in[from.offset(index)], factor);
    });
  }

  void count_within(const TensorView& counts, const Units& units) override {
    visit_dtype(units.dtype, [units, out = counts.data<double>()]<class T>(T) {
      for (std::int64_t position = 0; position < units.size; ++position) {
        const std::int64_t offset = units.layout.offset(position);
        for (std::int64_t unit = 0; unit < units.count; ++unit) out[unit] += units.within<T>(unit, offset);
      }
    });
  }
};

}  // namespace

MemoryBackend& cpu_memory() {
  // Never destroyed: tensors with static storage may be used until the process ends.
  static auto* const memory = new CpuMemory;
  return *memory;
}

}  // namespace spotter::detail::runtime
