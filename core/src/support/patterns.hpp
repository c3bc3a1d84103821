#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

namespace spotter {

/// Whether the whole name matches one of the shell patterns. A name always matches itself, brackets and all.
inline bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

/// The same for a full key. As wherever a key is given, "main/" may be left out.
inline bool matches_key(const std::vector<std::string>& patterns, const std::string& key) {
  constexpr std::string_view main = "main/";
  return matches_any(patterns, key) || (key.starts_with(main) && key.find('/', main.size()) == std::string::npos &&
                                        matches_any(patterns, key.substr(main.size())));
}

}  // namespace spotter
