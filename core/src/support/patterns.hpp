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

}  // namespace spotter
