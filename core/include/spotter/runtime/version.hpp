#pragma once

#include <spotter/runtime/api.hpp>
#include <string_view>

namespace spotter {

/// The version of the loaded library, as "major.minor.patch".
SPOTTER_API std::string_view version();

}  // namespace spotter
