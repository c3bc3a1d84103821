// NumPy's format: a signature, a version, the header's length, a Python dict as text, and the elements.

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <charconv>
#include <map>
#include <spotter/runtime/error.hpp>

#include "interop/tensor_files/formats.hpp"
#include "support/text.hpp"

namespace spotter::detail::interop {
namespace {

constexpr std::string_view signature = "\x93NUMPY";

const std::map<std::string_view, DType> dtypes = {
    {"f2", DType::float16}, {"f4", DType::float32}, {"f8", DType::float64}, {"i1", DType::int8},
    {"i2", DType::int16},   {"i4", DType::int32},   {"i8", DType::int64},   {"u1", DType::uint8},
    {"u2", DType::uint16},  {"u4", DType::uint32},  {"u8", DType::uint64},  {"b1", DType::uint8}};

/// What follows the first of `opening`, which must come next but for spaces, up to the first of `closing`.
std::string_view value_of(std::string_view header, std::string_view key, std::string_view opening,
                          std::string_view closing) {
  const std::size_t colon = header.find(':', header.find(key));
  const std::size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start != std::string_view::npos && header[start] == '[')
    throw FileError{"its dtype is a record. Save one field of it"};
  const bool opens = start != std::string_view::npos && opening.find(header[start]) != std::string_view::npos;
  const std::size_t end = opens ? header.find_first_of(closing, start + 1) : std::string_view::npos;
  if (end == std::string_view::npos) throw FileError{fmt::format("its header has no valid {}", key)};
  return header.substr(start + 1, end - start - 1);
}

std::vector<std::int64_t> parse_shape(std::string_view text) {
  // Python 2 wrote an L after each number.
  constexpr std::string_view between = " ,L";
  std::vector<std::int64_t> shape;
  for (std::size_t at = text.find_first_not_of(between); at != std::string_view::npos;
       at = text.find_first_not_of(between, at)) {
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc{} || shape.back() < 0) throw FileError{"its header has no valid shape"};
    at = end - text.data();
  }
  return shape;
}

}  // namespace

bool is_npy(std::string_view file) { return file.starts_with(signature); }

FileEntry parse_npy(std::string_view file) {
  constexpr std::size_t length_at = signature.size() + 2;
  if (file.size() < length_at + 4) throw FileError{"it is cut short"};
  const auto* const bytes = reinterpret_cast<const unsigned char*>(file.data());
  const int version = bytes[signature.size()];
  if (version < 1 || version > 3)
    throw FileError{fmt::format("its .npy version is {}, and only 1 to 3 are known", version)};
  const std::size_t start = length_at + (version == 1 ? 2 : 4);
  const std::size_t length = version == 1 ? boost::endian::load_little_u16(bytes + length_at)
                                          : boost::endian::load_little_u32(bytes + length_at);
  if (length > file.size() - start) throw FileError{"it is cut short, within its header"};

  const std::string_view header = file.substr(start, length);
  const std::string_view descr = value_of(header, "descr", "'\"", "'\"");
  const std::string_view kind = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  if (kind == "c8" || kind == "c16") {
    return {{{}, {}, std::string{descr.substr(0, 40)}, parse_shape(value_of(header, "shape", "(", ")"))},
            file.substr(start + length)};
  }
  if (!dtypes.contains(kind)) {
    throw FileError{fmt::format("its dtype {} is unknown{}", in_quotes(descr.substr(0, 40)),
                                kind == "V1" || kind == "V2" || kind == "f1"
                                    ? ": .npy cannot name bfloat16 or FP8. Save it as .safetensors"
                                    : "")};
  }
  const DType dtype = dtypes.at(kind);
  // Of the three fields, only fortran_order can be True.
  FileEntry tensor{{{},
                    dtype,
                    std::string{kind == "b1" ? "bool" : name_of(dtype)},
                    parse_shape(value_of(header, "shape", "(", ")"))},
                   file.substr(start + length),
                   descr.starts_with('>'),
                   header.find("True") != std::string_view::npos};
  check_size(tensor);
  return tensor;
}

}  // namespace spotter::detail::interop
