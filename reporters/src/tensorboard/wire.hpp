#pragma once

// The part of the protobuf wire format that event files use. conda-forge has no small library for it.

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace spotter::detail::reporters::tensorboard {

static_assert(std::endian::native == std::endian::little);

class Message {
 public:
  Message& integer(int field, std::int64_t value) { return key(field, varint_type).varint(value); }
  Message& real(int field, double value) { return key(field, fixed64_type).raw(&value, sizeof value); }
  Message& real(int field, float value) { return key(field, fixed32_type).raw(&value, sizeof value); }
  Message& reals(int field, std::span<const double> all) { return sized(field, all.data(), all.size_bytes()); }
  Message& text(int field, std::string_view bytes) { return sized(field, bytes.data(), bytes.size()); }
  Message& nested(int field, const Message& inner) { return text(field, inner.bytes_); }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

  /// The number that `bytes` start with: seven bits in each byte, the lowest first.
  static std::int64_t read_varint(std::string_view bytes) {
    std::uint64_t value = 0;
    for (std::size_t index = 0; index < bytes.size() && index < 10; ++index) {
      value |= (static_cast<std::uint64_t>(bytes[index]) & 0x7f) << 7 * index;
      if ((bytes[index] & 0x80) == 0) break;
    }
    return static_cast<std::int64_t>(value);
  }

 private:
  static constexpr int varint_type = 0, fixed64_type = 1, sized_type = 2, fixed32_type = 5;

  Message& varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }

  Message& raw(const void* data, std::size_t size) {
    bytes_.append(static_cast<const char*>(data), size);
    return *this;
  }

  Message& key(int field, int type) { return varint(field << 3 | type); }
  Message& sized(int field, const void* data, std::size_t size) {
    return key(field, sized_type).varint(size).raw(data, size);
  }

  std::string bytes_;
};

}  // namespace spotter::detail::reporters::tensorboard
