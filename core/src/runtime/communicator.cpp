#include <algorithm>
#include <spotter/runtime/communicator.hpp>

namespace spotter {

void Communicator::all_gather(std::span<const std::byte> own, std::span<std::byte> all) {
  if (all.size() != own.size() * size())
    throw ArgumentError{"all_gather: `all` must be size() times as long as `own`."};
  // Each rank fills its own bytes and leaves the rest zero, so the sum never carries.
  std::vector<std::int64_t> words((all.size() + sizeof(std::int64_t) - 1) / sizeof(std::int64_t));
  std::ranges::copy(own, std::as_writable_bytes(std::span{words}).subspan(own.size() * rank()).begin());
  words = reduce(std::move(words), Reduction::sum);
  std::ranges::copy(std::as_bytes(std::span{words}).first(all.size()), all.begin());
}

std::vector<std::string> Communicator::gather(std::string_view own) {
  const std::vector<std::size_t> lengths = gather(own.size());
  std::string padded{own};
  padded.resize(std::ranges::max(lengths));
  std::string all(padded.size() * lengths.size(), '\0');
  all_gather(std::as_bytes(std::span{padded}), std::as_writable_bytes(std::span{all}));
  std::vector<std::string> texts;
  texts.reserve(lengths.size());
  for (const std::size_t length : lengths) texts.push_back(all.substr(texts.size() * padded.size(), length));
  return texts;
}

bool Communicator::all_equal(std::string_view text) {
  // 52 bits are exact as a double. The maximum of the negated hashes gives their minimum.
  const auto hash = static_cast<double>(std::hash<std::string_view>{}(text) >> 12);
  const std::vector<double> extremes = reduce(std::vector{hash, -hash}, Reduction::max);
  return extremes[0] == -extremes[1];
}

std::vector<std::string> Communicator::keys_to_add(std::string_view keys) {
  std::vector<std::string> all;
  if (all_equal(keys)) return all;
  for (const std::string& text : gather(keys)) {
    for (std::size_t start = 0; start < text.size();) {
      const std::size_t colon = text.find(':', start);
      all.push_back(text.substr(colon + 1, std::stoul(text.substr(start, colon - start))));
      start = colon + 1 + all.back().size();
    }
  }
  return all;
}

}  // namespace spotter
