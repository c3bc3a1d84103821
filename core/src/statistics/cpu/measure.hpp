#pragma once

#include "statistics/cpu/reader.hpp"

namespace spotter::detail::statistics::cpu {

/// Writes the record of one tensor.
void measure(const Input& input, const Request& request, const Crew& crew, double* record);

}  // namespace spotter::detail::statistics::cpu
