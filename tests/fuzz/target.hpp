#pragma once

// A parser may refuse its input with a FileError, and otherwise gives tensors that can be read to their ends.

#include <cstdint>
#include <functional>
#include <spotter/runtime/error.hpp>
#include <string_view>

/// Each target defines this.
void parse(std::string_view file);

inline void read_all(std::string_view bytes) {
  [[maybe_unused]] const volatile auto hash = std::hash<std::string>{}(std::string{bytes});
}

// NOLINTNEXTLINE(readability-identifier-naming,misc-definitions-in-headers): libFuzzer's name, once in each target
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    parse({reinterpret_cast<const char*>(data), size});
  } catch (const spotter::FileError& error) {
    read_all(error.what());
  }
  return 0;
}
