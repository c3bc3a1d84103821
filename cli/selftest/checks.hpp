#pragma once

#include <span>
#include <string_view>

#include "selftest/results.hpp"

namespace spotter::cli {

/// Some calls that give the same results on every device.
struct Check {
  std::string_view name;
  Results (*run)(DType dtype, const Stream& stream);
};

std::span<const Check> all_checks();

}  // namespace spotter::cli
