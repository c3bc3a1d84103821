#pragma once

// Which names of two inputs stand for the same thing.

#include <string>
#include <utility>
#include <vector>

namespace spotter::cli {

/// Each is FROM and TO.
using Renames = std::vector<std::pair<std::string, std::string>>;

/// In one pass, so that two names can change places. FROM matches only whole words and numbers: "l1" is not in "l10".
/// An empty FROM puts TO in front.
std::string renamed(const std::string& name, const Renames& renames);

struct PairedNames {
  /// Positions in the two lists, in the order of the first.
  std::vector<std::pair<std::size_t, std::size_t>> both;
  std::vector<std::size_t> only_a, only_b;
};

/// Renames those of `a`, and of what is then left, those of `b`. Throws ArgumentError if two get one partner.
PairedNames pair_names(const std::vector<std::string>& a, const std::vector<std::string>& b, const Renames& renames);

/// Whether a key says that it holds a time or a speed.
bool is_time(const std::string& key);

}  // namespace spotter::cli
