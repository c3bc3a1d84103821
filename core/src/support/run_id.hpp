#pragma once

#include <fmt/format.h>

#include <random>
#include <string>

namespace spotter::detail::support {

/// The name of a run's id in saved state, and among the attributes of reports and snapshots.
inline constexpr const char* run_id_name = "spotter_run_id";
inline constexpr std::size_t run_id_length = 32;

/// Random hexadecimal digits, whatever the program's seeds are.
inline std::string new_run_id() {
  std::random_device source;
  std::string id;
  while (id.size() < run_id_length) id += fmt::format("{:08x}", source());
  return id;
}

}  // namespace spotter::detail::support
