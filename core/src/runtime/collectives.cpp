#include "runtime/collectives.hpp"

#include <sstream>

namespace spotter {
namespace {

/// The ranks' texts, end to end.
std::string concatenate(Communicator& ranks, std::string_view text) {
  std::vector<double> lengths(ranks.size());
  lengths[ranks.rank()] = static_cast<double>(text.size());
  all_reduce(ranks, lengths, Reduction::sum);
  std::vector<double> letters;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank == ranks.rank()) {
      letters.insert(letters.end(), text.begin(), text.end());
    } else {
      letters.resize(letters.size() + static_cast<std::size_t>(lengths[rank]));
    }
  }
  all_reduce(ranks, letters, Reduction::sum);
  std::string all;
  for (const double letter : letters) all += static_cast<char>(letter);
  return all;
}

}  // namespace

double fingerprint(std::string_view text) { return static_cast<double>(std::hash<std::string_view>{}(text) >> 12); }

bool all_agree(Communicator& ranks, std::string_view text) {
  std::vector<double> extremes{fingerprint(text), -fingerprint(text)};
  all_reduce(ranks, extremes, Reduction::max);
  return extremes[0] == -extremes[1];
}

void broadcast(Communicator& ranks, std::string& text) {
  std::int64_t length = std::ssize(text);
  ranks.broadcast({&length, DType::int64, {}});
  text.resize(length);
  ranks.broadcast({text.data(), DType::uint8, {length}});
}

void pool(Communicator& ranks, WeightedSums& sums) {
  std::string keys;
  for (const auto& entry : sums) keys.append(entry.first) += '\0';
  if (!all_agree(ranks, keys)) {
    std::istringstream all{concatenate(ranks, keys)};
    for (std::string key; std::getline(all, key, '\0');) sums.try_emplace(key);
  }
  std::vector<double> numbers;
  for (const auto& [key, own] : sums) numbers.insert(numbers.end(), {own.sum, own.weight});
  all_reduce(ranks, numbers, Reduction::sum);
  for (auto next = numbers.begin(); auto& [key, own] : sums) own = {*next++, *next++};
}

}  // namespace spotter
