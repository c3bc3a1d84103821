#pragma once

// Users' text on its way into a message or a terminal.

#include <fmt/format.h>

#include <boost/locale/utf.hpp>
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

/// Whether it is valid UTF-8 without a NUL, which is what HDF5 stores unchanged.
inline bool is_text(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (auto at = text.begin(); at != text.end();) {
    const utf::code_point code = utf::utf_traits<char>::decode(at, text.end());
    if (code == 0 || !utf::is_valid_codepoint(code)) return false;
  }
  return true;
}

}  // namespace spotter
