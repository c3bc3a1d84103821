#pragma once

#include <string_view>

namespace spotter::cli {

/// page.html with its style and scripts, which embed.cmake puts in a source file. Its data replaces "SPOTTER_DATA".
std::string_view page_text();

}  // namespace spotter::cli
