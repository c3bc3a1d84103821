#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <spotter/runtime/text.hpp>

namespace spotter {

std::string in_quotes(std::string_view text) { return fmt::format("{:?}", text); }

std::string printable(std::string_view text) {
  const std::string escaped = in_quotes(text);
  return escaped.substr(1, escaped.size() - 2);
}

bool is_text(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (auto at = text.begin(); at != text.end();) {
    const utf::code_point code = utf::utf_traits<char>::decode(at, text.end());
    if (code == 0 || !utf::is_valid_codepoint(code)) return false;
  }
  return true;
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace spotter
