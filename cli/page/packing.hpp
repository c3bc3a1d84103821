#pragma once

// Numbers as few bytes. data.js reads them back.

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <cstdint>
#include <string>
#include <utility>

namespace spotter::cli {

inline std::string base64(const std::string& bytes) {
  namespace iterators = boost::archive::iterators;
  using Digits = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  return std::string(Digits{bytes.data()}, Digits{bytes.data() + bytes.size()}).append((3 - bytes.size() % 3) % 3, '=');
}

/// Writes integers, the nearer to zero the shorter: zigzag, then seven bits to a byte. A long run of zeros is the
/// bytes 0x80 0x00, which start no number, and its length.
class Packer {
 public:
  void add(std::int64_t number) {
    if (number == 0) return void(++zeros_);
    end_zeros();
    put(static_cast<std::uint64_t>(number) << 1 ^ static_cast<std::uint64_t>(number >> 63));
  }

  std::string finish() {
    end_zeros();
    return std::move(bytes_);
  }

 private:
  void put(std::uint64_t bits) {
    for (; bits >= 0x80; bits >>= 7) bytes_ += static_cast<char>(bits | 0x80);
    bytes_ += static_cast<char>(bits);
  }

  void end_zeros() {
    if (zeros_ > 3) {
      bytes_.append({'\x80', '\0'});
      put(zeros_);
    } else {
      bytes_.append(zeros_, '\0');
    }
    zeros_ = 0;
  }

  std::string bytes_;
  std::uint64_t zeros_ = 0;
};

}  // namespace spotter::cli
