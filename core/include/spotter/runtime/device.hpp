#pragma once

#include <spotter/runtime/api.hpp>
#include <string>
#include <string_view>

namespace spotter {

/// The CPU or one CUDA GPU. Holding a CUDA device means that it was found usable.
class SPOTTER_API Device {
 public:
  /// The CPU.
  Device() = default;

  /// The host, which is always usable.
  static Device cpu() { return {}; }

  /// The GPU with this index. Throws DeviceError with the reason if it is not usable.
  static Device cuda(int index = 0);

  /// The first GPU if it is usable; otherwise the CPU, with a fallback_reason().
  static Device automatic();

  /// The device for "auto", "cpu", "cuda" or "cuda:N".
  static Device parse(std::string_view text);

  /// False for a GPU.
  [[nodiscard]] bool is_cpu() const { return index_ < 0; }

  /// CUDA's ordinal, or -1 for the CPU.
  [[nodiscard]] int index() const { return index_; }

  /// "cpu" or "cuda:N".
  [[nodiscard]] std::string name() const;

  /// One line for people: the name, with the card's model or the fallback reason.
  [[nodiscard]] std::string description() const;

  /// Why automatic() chose the CPU; empty for any other device.
  [[nodiscard]] std::string fallback_reason() const;

  /// Gives the GPU memory that Spotter keeps for reuse back to CUDA, for other libraries to have. Blocks.
  void release_cached_memory() const;

  friend bool operator==(const Device& a, const Device& b) { return a.index_ == b.index_; }

 private:
  int index_ = -1;
  bool fell_back_ = false;
};

}  // namespace spotter
