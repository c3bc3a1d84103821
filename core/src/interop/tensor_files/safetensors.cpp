// The header's length, a JSON object with an entry for each tensor, and the elements.

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <map>
#include <nlohmann/json.hpp>
#include <spotter/runtime/error.hpp>

#include "interop/tensor_files/formats.hpp"
#include "support/text.hpp"

namespace spotter::detail::interop {
namespace {

using nlohmann::json;

constexpr std::size_t header_at = 8;

/// The format's own limit.
constexpr std::uint64_t longest_header = 100'000'000;

const std::map<std::string, DType> dtypes = {{"F32", DType::float32},
                                             {"F64", DType::float64},
                                             {"F16", DType::float16},
                                             {"BF16", DType::bfloat16},
                                             {"F8_E4M3", DType::float8_e4m3},
                                             {"F8_E5M2", DType::float8_e5m2},
                                             {"I8", DType::int8},
                                             {"I16", DType::int16},
                                             {"I32", DType::int32},
                                             {"I64", DType::int64},
                                             {"U8", DType::uint8},
                                             {"U16", DType::uint16},
                                             {"U32", DType::uint32},
                                             {"U64", DType::uint64},
                                             {"BOOL", DType::uint8}};

bool is_counts(const json& entry, const char* field) {
  const auto is_count = [](const json& item) {
    return item.is_number_unsigned() && item.get<std::uint64_t>() <= INT64_MAX;
  };
  return entry.contains(field) && entry[field].is_array() &&
         std::all_of(entry[field].begin(), entry[field].end(), is_count);
}

FileEntry parse_entry(const std::string& name, const json& entry, std::string_view data) {
  if (!is_counts(entry, "shape") || !is_counts(entry, "data_offsets") || entry["data_offsets"].size() != 2 ||
      !entry.contains("dtype") || !entry["dtype"].is_string()) {
    throw FileError{fmt::format("{} has no valid dtype, shape and data_offsets", in_quotes(name))};
  }
  const auto& dtype = entry["dtype"].get_ref<const std::string&>();
  const auto [begin, end] = entry["data_offsets"].get<std::pair<std::size_t, std::size_t>>();
  if (begin > end || end > data.size()) {
    throw FileError{fmt::format("{} lies at bytes {} to {} of {}: the file is cut short, or its header is wrong",
                                in_quotes(name), begin, end, data.size())};
  }
  FileEntry tensor{{name, {}, dtype, entry["shape"].get<std::vector<std::int64_t>>()}, data.substr(begin, end - begin)};
  if (!dtypes.contains(dtype)) return tensor;
  tensor.dtype = dtypes.at(dtype);
  tensor.type_name = dtype == "BOOL" ? "bool" : name_of(*tensor.dtype);
  check_size(tensor);
  return tensor;
}

/// Tensors that overlap would let a small file cost any amount of work.
void check_apart(std::vector<FileEntry> tensors) {
  std::erase_if(tensors, [](const FileEntry& tensor) { return tensor.bytes.empty(); });
  std::ranges::sort(tensors, {}, [](const FileEntry& tensor) { return tensor.bytes.data(); });
  const auto overlap = std::ranges::adjacent_find(
      tensors, [](const auto& a, const auto& b) { return a.bytes.data() + a.bytes.size() > b.bytes.data(); });
  if (overlap != tensors.end())
    throw FileError{
        fmt::format("its header is wrong: {} and {} overlap", in_quotes(overlap[0].name), in_quotes(overlap[1].name))};
}

}  // namespace

bool is_safetensors(std::string_view file) { return file.size() > header_at && file[header_at] == '{'; }

std::vector<FileEntry> parse_safetensors(std::string_view file) {
  const std::uint64_t length = boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(file.data()));
  if (length > std::min<std::uint64_t>(file.size() - header_at, longest_header)) {
    throw FileError{fmt::format("its header claims {} bytes: the file is cut short, or that is wrong", length)};
  }
  const json header = json::parse(file.substr(header_at, length), nullptr, false);
  if (!header.is_object()) throw FileError{"its header is not valid JSON"};
  std::vector<FileEntry> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors.push_back(parse_entry(name, entry, file.substr(header_at + length)));
  }
  check_apart(tensors);
  return tensors;
}

}  // namespace spotter::detail::interop
