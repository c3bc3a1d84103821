#pragma once

// Users' text on its way into a message or a terminal.

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace spotter {

/// In double quotes, with quotes, control characters and invalid UTF-8 escaped.
inline std::string in_quotes(std::string_view text) { return fmt::format("{:?}", text); }

/// Escaped like in_quotes(), without the quotes around it.
inline std::string printable(std::string_view text) {
  const std::string escaped = in_quotes(text);
  return escaped.substr(1, escaped.size() - 2);
}

}  // namespace spotter
