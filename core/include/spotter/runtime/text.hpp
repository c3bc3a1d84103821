#pragma once

// Names that come from users, in messages and in patterns. For extensions and reporters; no umbrella header has it.

#include <spotter/runtime/api.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spotter {

/// In double quotes, with quotes, control characters and invalid UTF-8 escaped.
SPOTTER_API std::string in_quotes(std::string_view text);

/// Escaped like in_quotes(), without the quotes around it.
SPOTTER_API std::string printable(std::string_view text);

/// Whether it is valid UTF-8 without a NUL, which is what a report or a snapshot stores unchanged.
SPOTTER_API bool is_text(std::string_view text);

/// Whether the whole name matches one of the shell patterns. A name always matches itself, brackets and all.
SPOTTER_API bool matches_any(const std::vector<std::string>& patterns, const std::string& name);

}  // namespace spotter
