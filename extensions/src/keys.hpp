#pragma once

#include <string>
#include <string_view>

namespace spotter {

/// The key that Context::report takes for a full key given by a user, so that it does not go under the extension's
/// name. A key without a slash goes under "main".
inline std::string absolute_key(std::string_view key) {
  const char* prefix = key.starts_with('/') ? "" : key.find('/') == std::string_view::npos ? "/main/" : "/";
  return std::string{prefix}.append(key);
}

}  // namespace spotter
