#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <string>

namespace spotter::detail::support {

using Json = nlohmann::ordered_json;

/// JSON has no numbers that are not finite: NaN becomes null, and an infinity "Infinity" or "-Infinity".
inline Json json_number(double value) {
  return std::isinf(value) ? Json(value > 0 ? "Infinity" : "-Infinity") : Json(value);
}

/// On one line and in ASCII, so that no terminal acts on any of it.
inline std::string to_text(const Json& value) { return value.dump(-1, ' ', true, Json::error_handler_t::replace); }

}  // namespace spotter::detail::support
